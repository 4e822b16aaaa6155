// Reading settings: the common kinds of field, and messages that say what is wrong with one.

export { count, type Duration, type Memory, memory, positiveCount, positiveDuration } from "../config/fields.js";
export { camelKeys, isMapping, snakeCase, snakeKeys } from "../config/keys.js";
export { likelyName } from "../config/likely-name.js";
export { type ConfigSource, configError, parseConfig } from "../config/parse.js";
export { SHELL_OPTIONS_NEED_A_SCRIPT, shellOptions, withShellOptions } from "../config/shell-options.js";
