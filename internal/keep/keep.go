// Package keep holds the annotations that stop Helm and Argo CD from deleting a CRD.
package keep

import (
	"slices"
	"strings"
)

// PolicyAnnotation with the value Policy is Helm's keep policy.
const (
	PolicyAnnotation = "helm.sh/resource-policy"
	Policy           = "keep"
)

// OptionsAnnotation holds Argo CD's sync options for one object, with commas between them.
const OptionsAnnotation = "argocd.argoproj.io/sync-options"

// ApplyLimit is the size of a CRD, as JSON, past which Argo CD must apply it on the server's side.
// A client-side apply copies the object into an annotation, and those hold 256 KiB in all.
const ApplyLimit = 240 << 10

// HasOptions reports whether the value of [OptionsAnnotation] forbids both pruning and deleting.
func HasOptions(annotation string) bool {
	options := split(annotation)
	return slices.Contains(options, "Prune=false") && slices.Contains(options, "Delete=false")
}

// WithOptions returns a value of [OptionsAnnotation] with the options that forbid pruning and deleting, in
// place of any of the same names. For a CRD past [ApplyLimit] it also asks for a server-side apply.
func WithOptions(annotation string, isLarge bool) string {
	wanted := []string{"Prune=false", "Delete=false"}
	if isLarge {
		wanted = append(wanted, "ServerSideApply=true")
	}
	others := slices.DeleteFunc(split(annotation), func(option string) bool {
		name, _, _ := strings.Cut(option, "=")
		return slices.ContainsFunc(wanted, func(ours string) bool { return strings.HasPrefix(ours, name+"=") })
	})
	return strings.Join(append(others, wanted...), ",")
}

func split(annotation string) []string {
	var options []string
	for option := range strings.SplitSeq(annotation, ",") {
		if trimmed := strings.TrimSpace(option); trimmed != "" {
			options = append(options, trimmed)
		}
	}
	return options
}
