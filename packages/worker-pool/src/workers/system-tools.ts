/*
 * Starting a program holds up the manager until it has been found and loaded, and the job's PATH, or Node itself, may
 * be on a shared file system that has stalled.
 */

/** Put first, it does the finding and loading in the new process. */
export const ENV = "/usr/bin/env";

/** For a system's own tool that the manager waits for. */
export function systemEnvironment(): NodeJS.ProcessEnv {
  return { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}` };
}
