// npm runs this when it packs the project or installs it from a git URL.
import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";

// Only `npm run setup` links our packages to each other. npm's own install does not.
if (existsSync("packages/app/node_modules/@blockyard")) {
  await import("./build.mjs");
} else {
  // An outer `npm install --global` passes its settings down, and would send the build tools to the global folder.
  const inherited = /^npm_config_(global|location|prefix|global_prefix)$/i;
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !inherited.test(name)));
  execFileSync("npm", ["run", "--silent", "setup"], { env, stdio: ["ignore", 2, 2] });
}
