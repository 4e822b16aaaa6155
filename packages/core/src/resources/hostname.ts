/** A host's name without its domain. Schedulers, node files and the nodes themselves disagree on whether to give it. */
export function shortName(hostname: string): string {
  return hostname.replace(/\..*/, "");
}
