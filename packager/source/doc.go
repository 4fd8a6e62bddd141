// Package source finds and fetches charts from wherever Helm can, and from Git:
// a folder, an archive, a URL, a Helm repository, an OCI registry or a Git
// repository's tags.
//
// A [Ref] names a chart as a user does. [Client.Resolve] turns its version or
// range into listings, which are versions that were found but not downloaded.
// [Client.Fetch] downloads one of them and checks its digest. A repository is
// anything that lists the versions of charts by name, and a pin is a digest that
// the user vouches for, in place of the repository's.
package source
