const actions = new Set<() => void>();

/**
 * Runs `action` within `process.exit`, where only synchronous work gets done. Gives a function that withdraws it.
 * All share one listener, since Node warns above ten and a program may have many yards.
 */
export function onExit(action: () => void): () => void {
  if (actions.size === 0) process.on("exit", runAll);
  actions.add(action);
  return () => {
    if (actions.delete(action) && actions.size === 0) process.off("exit", runAll);
  };
}

function runAll(): void {
  for (const action of actions) action();
}
