// Package packager moves the CRDs of a Helm chart into a companion chart, proves that the pair
// renders as upstream did, and publishes it.
//
// Upstream is the chart as its authors publish it. The parent takes its place, under the same name
// and version, and depends on the companion, which holds the CRDs. The two are the pair.
//
// [Package] does the whole job for one chart: it fetches, splits, writes, pushes and signs.
// [Split], [Inspect], [Verify] and [CRDs] work on archives in memory, with no network, disk or
// clock. The package mirror does that for many charts, and compat compares two sets of CRDs.
//
// A chart's templates are a program, and a bad one can exhaust the memory or the stack of the
// process that renders it. For charts that others wrote, give the options [Workers].
//
// Errors wrap reasons that a program can act on, such as [ErrInvalid], [ErrRunaway] and [ErrProof].
// Without workers, Helm's libraries write warnings about values to the standard logger.
package packager
