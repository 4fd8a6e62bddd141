// Package split builds the companion chart and rewrites the parent. It is pure: the same
// inventory and options give the same files.
//
// A template that makes CRDs stays at its place as a stub, and its text moves to the companion
// as a named template. The objects in crds/ move to small generated charts, because only the
// condition of a dependency can turn crds/ off.
//
// The package uses these terms:
//
//   - The set is the CRDs that the companion installs as a release of its own by default.
//   - A switch is one of the added values enabled, installOnce and groups.
//   - A gate is a subchart that upstream's values can turn off, by a condition or a tag.
//   - A folder is the crds/ of one chart at one place in the tree of dependencies.
//   - A static CRD is one that upstream has in a folder.
//   - A run is the neighbouring objects of a folder that have one API group, or are no CRDs.
//   - A carrier is a generated chart that holds one run in its own crds/.
//   - A flip is how the values change when a gate is turned the other way.
//   - The plan is what the generated templates know about the chart.
package split
