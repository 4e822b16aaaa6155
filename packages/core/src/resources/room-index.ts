/** Free amounts, or the least that a search will accept. */
export interface Room {
  readonly gpus: number;
  readonly cores: number;
  readonly memoryMb: number;
}

/** A node of a treap ordered by cores, then rank. Each knows the most memory in its subtree. */
interface Entry<T> {
  readonly item: T;
  readonly rank: number;
  readonly weight: number;
  linked: boolean;
  gpus: number;
  cores: number;
  memoryMb: number;
  mostMemoryMb: number;
  left: Tree<T>;
  right: Tree<T>;
}

type Tree<T> = Entry<T> | undefined;

/**
 * Finds the items with enough room, tightest first, in logarithmic time whichever resource is short. There is one
 * tree per amount of free GPUs, since that takes few values; cores order a tree, and memory prunes it.
 */
export class RoomIndex<T extends { readonly rank: number }> {
  readonly #entries = new WeakMap<T, Entry<T>>();
  /** Ascending by `gpus`. */
  readonly #trees: { readonly gpus: number; root: Tree<T> }[] = [];
  #seed = 1;

  /** With no room, the item is left out of searches. Ranks must be distinct. */
  set(item: T, room: Room | undefined): void {
    // Entries are kept and moved: in a large pool a new one would live long enough to be costly to collect.
    const entry = this.#entries.get(item) ?? this.#addEntry(item);
    if (entry.linked) this.#unlink(entry);
    entry.linked = room !== undefined;
    if (room === undefined) return;
    const { gpus } = room;
    entry.gpus = gpus;
    entry.cores = room.cores;
    entry.memoryMb = entry.mostMemoryMb = room.memoryMb;
    entry.left = entry.right = undefined;
    const at = this.#position(gpus);
    const tree = this.#trees[at];
    if (tree?.gpus === gpus) tree.root = insert(tree.root, entry);
    else this.#trees.splice(at, 0, { gpus, root: entry });
  }

  /** The first that `test` passes, by fewest GPUs, then fewest cores, then rank. `test` must not change the index. */
  find(least: Room, test: (item: T) => boolean): T | undefined {
    for (let at = this.#position(least.gpus); at < this.#trees.length; at++) {
      const found = search(this.#trees[at]?.root, least, test);
      if (found) return found;
    }
    return undefined;
  }

  #addEntry(item: T): Entry<T> {
    // The weights only balance the trees. No answer depends on them.
    this.#seed = (this.#seed * 48_271) % 0x7fff_ffff;
    const entry: Entry<T> = {
      item,
      rank: item.rank,
      weight: this.#seed,
      linked: false,
      gpus: 0,
      cores: 0,
      memoryMb: 0,
      mostMemoryMb: 0,
      left: undefined,
      right: undefined,
    };
    this.#entries.set(item, entry);
    return entry;
  }

  #unlink(entry: Entry<T>): void {
    const at = this.#position(entry.gpus);
    const root = remove(this.#trees[at]?.root, entry);
    if (root) (this.#trees[at] as { root: Tree<T> }).root = root;
    else this.#trees.splice(at, 1);
  }

  #position(gpus: number): number {
    const at = this.#trees.findIndex((tree) => tree.gpus >= gpus);
    return at < 0 ? this.#trees.length : at;
  }
}

function search<T>(tree: Tree<T>, least: Room, test: (item: T) => boolean): T | undefined {
  for (let at = tree; at && at.mostMemoryMb >= least.memoryMb; at = at.right) {
    if (at.cores < least.cores) continue;
    const found = search(at.left, least, test);
    if (found) return found;
    if (at.memoryMb >= least.memoryMb && test(at.item)) return at.item;
  }
  return undefined;
}

function precedes<T>(a: Entry<T>, b: Entry<T>): boolean {
  return a.cores < b.cores || (a.cores === b.cores && a.rank < b.rank);
}

function refresh<T>(entry: Entry<T>): Entry<T> {
  entry.mostMemoryMb = Math.max(entry.memoryMb, entry.left?.mostMemoryMb ?? 0, entry.right?.mostMemoryMb ?? 0);
  return entry;
}

function insert<T>(tree: Tree<T>, entry: Entry<T>): Entry<T> {
  if (!tree) return entry;
  let child: Entry<T>;
  if (precedes(entry, tree)) {
    child = tree.left = insert(tree.left, entry);
    if (child.weight <= tree.weight) return refresh(tree);
    tree.left = child.right;
    child.right = refresh(tree);
  } else {
    child = tree.right = insert(tree.right, entry);
    if (child.weight <= tree.weight) return refresh(tree);
    tree.right = child.left;
    child.left = refresh(tree);
  }
  return refresh(child);
}

function remove<T>(tree: Tree<T>, entry: Entry<T>): Tree<T> {
  if (!tree || tree === entry) return join(entry.left, entry.right);
  if (precedes(entry, tree)) tree.left = remove(tree.left, entry);
  else tree.right = remove(tree.right, entry);
  return refresh(tree);
}

function join<T>(left: Tree<T>, right: Tree<T>): Tree<T> {
  if (!left || !right) return left ?? right;
  if (left.weight > right.weight) {
    left.right = join(left.right, right);
    return refresh(left);
  }
  right.left = join(left, right.left);
  return refresh(right);
}
