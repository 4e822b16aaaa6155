import type { Target } from "../runs/target.js";

export const VIEWER_VARIABLE = "BLOCKYARD_VIEWER";

/** What the command line on a login node is told of the person that it answers. */
export interface Viewer {
  readonly target?: Target;
  /** Present if their stdout is a terminal. */
  readonly screen?: { readonly columns: number; readonly rows: number };
}
