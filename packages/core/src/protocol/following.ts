// The messages by which a running attempt's output is followed. They last only as long as their socket.

export const STREAMS = ["stdout", "stderr"] as const;
export type StreamName = (typeof STREAMS)[number];

export interface FollowOptions {
  /** Default: both. */
  readonly streams?: readonly StreamName[];
  /** A stream that is in a file is followed from only this far back. */
  readonly fileTailBytes?: number;
  /** The attempt's result waits until all has been taken. Otherwise it waits for nobody, and the end may be left out. */
  readonly whole?: boolean;
}

export type ToFollowed =
  | (FollowOptions & {
      readonly type: "follow";
      readonly id: number;
      /** It need not have arrived yet. */
      readonly attempt: number;
      /** How much came over an earlier socket. */
      readonly from: Partial<Record<StreamName, number>>;
    })
  /** The last `output` has been dealt with. */
  | { readonly type: "more"; readonly id: number }
  | { readonly type: "unfollow"; readonly id: number };

export interface OutputPiece {
  readonly stream: StreamName;
  /** Where `bytes` are in the stream. */
  readonly offset: number;
  readonly bytes: Uint8Array;
  /** Of the stream so far. */
  readonly size: number;
  /** Where the stream is on the node, if it is in a file. */
  readonly file?: string;
}

/** The first comes at once, and the rest when there is something new. */
export interface OutputMessage {
  readonly type: "output";
  readonly id: number;
  readonly pieces: readonly OutputPiece[];
  /** The attempt has ended. */
  readonly last?: boolean;
}
