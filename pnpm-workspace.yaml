packages: [packages/*]
# A changed store would otherwise abort an install that has no terminal.
confirmModulesPurge: false
allowBuilds: { cpu-features: false, esbuild: false, ssh2: false }
