import morphdom from "morphdom";

export function byId<Kind extends HTMLElement = HTMLElement>(id: string): Kind {
  return document.getElementById(id) as Kind;
}

/** Changes only what differs, so focus, scroll, selection and what is unfolded all stay. */
export function update(shown: Element, next: Node | string): void {
  const apply = morphdom as unknown as typeof morphdom.default;
  apply(shown, next, {
    onBeforeElUpdated(old, fresh): boolean {
      if (old instanceof HTMLDetailsElement) fresh.toggleAttribute("open", old.open);
      if (old instanceof HTMLSelectElement && old.id === "period") (fresh as HTMLSelectElement).value = old.value;
      return !old.hasAttribute("data-keep") && !old.isEqualNode(fresh);
    },
  });
}
