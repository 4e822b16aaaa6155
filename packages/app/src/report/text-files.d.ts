// The build puts these in as text: a script for the browser with all that it imports, and style sheets as they are.
declare module "*?browser" {
  const text: string;
  export default text;
}

declare module "*.css" {
  const text: string;
  export default text;
}
