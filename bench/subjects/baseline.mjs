// The strategy that Blockyard's is compared with. It asks for a block per `cores` outstanding tasks, gives a task to a
// random block with room, and lets go of queued and long-idle blocks above that count. It knows nothing of lengths,
// so a task that meets the wall time starts again.
const TICK_MS = 5000;

export function baseline({ clock, random, queueWaitMs, cores, maxBlocks, walltimeMs, idleMs, startupMs }) {
  const blocks = new Set();
  let waiting = [];
  let outstanding = 0;
  let nodeMs = 0;

  function end(block) {
    if (!blocks.delete(block)) return;
    if (block.startedAtMs !== undefined) nodeMs += clock.nowMs - block.startedAtMs;
    for (const stop of block.running.values()) stop();
    waiting = [...block.running.keys(), ...waiting];
    place();
  }

  function place() {
    const open = [...blocks].filter((block) => block.free > 0);
    for (let next = 0; next < waiting.length && open.some((block) => block.free > 0); ) {
      const task = waiting[next];
      const roomy = open.filter((block) => block.free >= task.cores);
      if (roomy.length === 0) next++;
      else start(waiting.splice(next, 1)[0], roomy[Math.floor(random() * roomy.length)]);
    }
  }

  function start(task, block) {
    const finish = () => {
      block.running.delete(task);
      block.free += task.cores;
      block.usedAtMs = clock.nowMs;
      outstanding--;
      task.done();
      place();
    };
    block.free -= task.cores;
    block.running.set(task, clock.after(task.lengthMs, finish));
  }

  function ask() {
    const block = { free: 0, running: new Map() };
    blocks.add(block);
    clock.after(queueWaitMs(), () => {
      block.startedAtMs = clock.nowMs;
      clock.after(walltimeMs, () => end(block));
      clock.after(startupMs, () => {
        Object.assign(block, { free: cores, usedAtMs: clock.nowMs });
        place();
      });
    });
  }

  function tick() {
    const wanted = Math.min(maxBlocks, Math.ceil(outstanding / cores));
    while (blocks.size < wanted) ask();
    const queued = [...blocks].filter((block) => block.startedAtMs === undefined).reverse();
    const idle = [...blocks].filter((block) => block.running.size === 0 && clock.nowMs - block.usedAtMs >= idleMs);
    for (const block of [...queued, ...idle].slice(0, blocks.size - wanted)) end(block);
    clock.after(TICK_MS, tick);
  }
  clock.after(0, tick);

  return {
    submit(task) {
      outstanding++;
      waiting.push(task);
      place();
    },
    close() {
      for (const block of blocks) end(block);
      return nodeMs;
    },
  };
}
