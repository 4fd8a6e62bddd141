// Package oci keeps Helm charts and container images in registries and in OCI
// layout folders.
//
// A [Client] holds the connections and logins of one run, and opens stores. A
// [Store] is a path in a registry, or a layout. Below it, each chart and each
// image has a repository, where a tag names a manifest, which lists blobs. An
// index is a manifest that lists other manifests, such as one for each platform.
// An attachment is a signature, an attestation or a bill of materials that was
// added to a manifest afterwards.
//
// [NewArtifact] gives a chart the manifest that `helm push` would, and
// [Store.Push] publishes it. [CopyChart] and [Store.PushImage] copy what is
// published already, with the same digests and with its attachments. Each of
// them writes only what the store lacks, and writes a tag only after all that it
// needs, so the next run completes one that was killed.
package oci
