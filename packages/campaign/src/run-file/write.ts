import { Document, isScalar, visit } from "yaml";

/** YAML that `parseDocument` reads back as the same value. */
export function writeDocument(value: unknown): string {
  const document = new Document(value, { aliasDuplicateObjects: false });
  visit(document, {
    Seq: (_, node) => {
      node.flow = node.items.every(isScalar);
    },
    Map: (key, node) => {
      node.flow = typeof key === "number";
    },
  });
  return document.toString({ lineWidth: 120, flowCollectionPadding: false });
}
