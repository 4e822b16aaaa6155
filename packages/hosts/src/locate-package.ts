import { statSync } from "node:fs";

/**
 * Comes before the late import of a package that is installed beside us. Node's loader follows no links while the
 * process's latest `stat` is of a socket or a pipe, so a package that pnpm has linked would lack its dependencies.
 * Here nothing can come between a harmless `stat` and the lookup, whose answer the loader keeps.
 *
 * Dependencies of those dependencies still rely on pnpm's default hoisting. Loading the package here would cover them,
 * but where it is bundled, that would run whichever copy lies in a folder above us.
 */
export function locatePackage(name: string): void {
  statSync("/");
  try {
    import.meta.resolve(name);
  } catch {
    // It is bundled, as in the Python package, or else the import will say what is wrong.
  }
}
