// Run files, their tables, and the graph of tasks that they describe.

export { buildCampaign } from "../graph/build.js";
export type { Inherited } from "../graph/command-checks.js";
export { findAtOrAbove, tidyPath } from "../graph/declared.js";
export type { FeedPlan } from "../graph/feed.js";
export { Feed } from "../graph/feed.js";
export { haltsClass } from "../graph/halting.js";
export { axisSource, listSource } from "../graph/inline.js";
export { LIMITS } from "../graph/limits.js";
export type { Chosen, Recall } from "../graph/matching.js";
export { chooseWithMatches, countPlaceholders, overNeeded, searchesOf } from "../graph/matching.js";
export { nameOfHeading } from "../graph/names.js";
export type { Params } from "../graph/params.js";
export { adviseParams, paramsRemedy } from "../graph/params.js";
export { plannedOf } from "../graph/planned.js";
export { Progress } from "../graph/progress.js";
export { type Revision, type RevisionKind, revise } from "../graph/revision.js";
export { type Parameters, type Source, showValue } from "../graph/rows.js";
export { assignPaths } from "../graph/searches.js";
export {
  type Choice,
  checkChoice,
  type GroupSelection,
  keysWhere,
  NO_OUTCOMES,
  type Outcomes,
  type Selection,
  type Standing,
  select,
} from "../graph/selection.js";
export type { Listing } from "../graph/shapes.js";
export { paramsSchema, type TaskSpec, taskSchema } from "../graph/spec.js";
export { openStream, type StreamedTask } from "../graph/stream.js";
export { namesReadBy } from "../graph/template.js";
export type {
  Campaign,
  Definition,
  Group,
  Join,
  Match,
  Matches,
  Refuse,
  RefuseValue,
  Search,
  Searches,
  TaskClass,
} from "../graph/types.js";
export type { Where } from "../graph/where.js";
export { wantedBy } from "../graph/where.js";
export type { GroupCode, PythonCode } from "../graph/work.js";
export { parseDocument } from "../run-file/document.js";
export { pointOutLookalikes } from "../run-file/lookalikes.js";
export { readBytes, readText } from "../run-file/text.js";
export { writeDocument } from "../run-file/write.js";
export type { Assessment } from "../stale/assess.js";
export { assess } from "../stale/assess.js";
export type { Reason } from "../stale/reasons.js";
export { noteCancelled, reasonsFor } from "../stale/reasons.js";
export type { FileLookup, SurveyOptions } from "../stale/survey.js";
export { CommandReader, commandsSource } from "../tables/commands.js";
export { parseFilePattern } from "../tables/files.js";
export { tableSource } from "../tables/table.js";
