/** Whether a path cannot lead out of the folder that it is relative to. */
export function staysInside(path: string): boolean {
  return !path.startsWith("/") && !path.split("/").includes("..");
}
