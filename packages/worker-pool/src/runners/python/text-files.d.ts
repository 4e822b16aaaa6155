// The build puts these files in as text.
declare module "*.py" {
  const text: string;
  export default text;
}
