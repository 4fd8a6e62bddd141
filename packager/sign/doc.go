// Package sign checks upstream's signatures on the way in and makes new ones on the way out,
// since rewriting a chart voids upstream's. A [Policy] does the first and a [Signer] the second.
//
// There are two kinds of signature. A provenance is Helm's: an OpenPGP message that lists the
// digest of a chart's archive, which this package reads and writes itself. A cosign signature
// covers a manifest in a registry. For those it runs the user's own cosign with the user's
// arguments, so key files, KMS and keyless signing all work.
package sign

import "errors"

// ErrRejected means that a chart lacks a signature that was required, or that the signature
// does not hold.
var ErrRejected = errors.New("verification failed")
