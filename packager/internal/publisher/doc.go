// Package publisher fetches charts, has them split, and writes, pushes and signs the pairs.
//
// A version is a parent and its companion, or one chart where there was nothing to split. It has three forms:
//
//   - A [Draft] is a version that is built, with its manifests, and not yet written anywhere.
//   - A [StoredVersion] is what a registry or a layout holds of one, and what it has lost. Nothing
//     in it is trusted yet, since whoever may push could have put it there.
//   - A [Publication] tells the caller where the charts of a version are.
//
// The origin of a version is the upstream archive and the options that it was made from. A seal is
// an annotation that ties the origin to the blobs which crdsplit made from it. It shows, without a
// download, that a chart was replaced under its old annotations. It is no signature: anyone can compute one.
//
// Each file calls only those above it:
//
//	annotations.go  what manifests record
//	publication.go  the caller's view
//	stored.go       reading a version from a store
//	draft.go        building one
//	restore.go      putting back what a store has lost
//	cosign.go       signing in a registry
//	folder.go       writing archives to a folder
//	conflict.go     why a tag holds another chart
//	pipeline.go     fetching and splitting
//	publish.go      writing and pushing a draft
//	upload.go       carrying a layout to a registry
//	package*.go     all of it for one chart
//	verify.go       fetching a published chart and its upstream, to verify them
package publisher
