package compat

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/crdsplit/crdsplit/internal/apiserver"
)

// rejections reports the API server's reasons to reject the new copy of a CRD. The old copy is
// nil for a CRD that was added.
func (f findings) rejections(before, after *definition) error {
	if apiserver.IsV1beta1(after) {
		// Servers that still take this API checked far less than the code at hand does.
		if before != nil && !apiserver.IsV1beta1(before) {
			f.add(CRDInvalid, "%s was removed in Kubernetes 1.22", after.APIVersion)
		}
		return nil
	}
	if before != nil && f.surelyAccepted(before, after) {
		return nil
	}
	reasons, err := f.newReasons(before, after)
	for _, reason := range reasons {
		f.in(reason.version).at(reason.path).add(CRDInvalid, "%s", reason.detail)
	}
	return err
}

// newReasons validates the whole of the new copy. It leaves out the faults that the old copy
// had too: those are no change, and a cluster that holds the old copy has let them pass.
func (f findings) newReasons(before, after *definition) ([]reason, error) {
	after = f.unfolded(after)
	if before == nil {
		return reasonsAgainst(nil, after)
	}
	before = f.unfolded(before)
	reasons, err := reasonsAgainst(before, after)
	if err != nil || len(reasons) == 0 {
		return nil, err
	}
	old, err := reasonsAgainst(before, before)
	known := map[reason]bool{}
	for _, fault := range old {
		known[reason{path: fault.path, detail: fault.detail}] = true
	}
	return filter(reasons, func(r reason) bool { return !known[reason{path: r.path, detail: r.detail}] }), err
}

// unfolded returns a copy of a CRD with every schema parsed, ready to be validated.
func (f findings) unfolded(crd *definition) *definition {
	return f.withSchemas(crd, func(v *version) *schema { return f.folds.expand(schemaOf(v)) })
}

// withSchemas returns a copy of a CRD, ready to be validated, in which each schema is replaced.
func (f findings) withSchemas(crd *definition, replace func(*version) *schema) *definition {
	crd = crd.DeepCopy()
	crd.Name = f.crd
	crd.Annotations = judgedAnnotations(crd.Annotations)
	for i := range crd.Spec.Versions {
		if v := &crd.Spec.Versions[i]; schemaOf(v) != nil {
			v.Schema.OpenAPIV3Schema = replace(v)
		}
	}
	return crd
}

// reason is an error of the API server, placed as a Change is.
type reason struct{ version, path, detail string }

// reasonsAgainst returns the API server's reasons to reject after over before, sorted.
func reasonsAgainst(before, after *definition) ([]reason, error) {
	errs, err := apiserver.Validate(context.Background(), before, after)
	var reasons []reason
	for _, fault := range errs {
		hasOwnKind := (fault.Field == "spec.scope" || fault.Field == "spec.names.kind") && isImmutable(fault)
		// An error in the status only repeats one in the spec.
		if !hasOwnKind && !strings.HasPrefix(fault.Field, "status.") {
			reasons = append(reasons, reasonOf(fault, &after.Spec))
		}
	}
	slices.SortFunc(reasons, func(a, b reason) int {
		return cmp.Or(cmp.Compare(a.version, b.version), cmp.Compare(a.path, b.path), cmp.Compare(a.detail, b.detail))
	})
	return slices.Compact(reasons), err
}

func isImmutable(fault *field.Error) bool { return strings.Contains(fault.Detail, "immutable") }

var (
	// versionPrefix matches the start of a path into one version. The server moves what all
	// versions have in common up into the spec, and then calls the schema "validation".
	versionPrefix = regexp.MustCompile(`^spec\.versions\[(\d+)\]\.(?:schema\.)?|^spec\.validation\.`)
	// schemaStep matches a step from a schema to one inside it.
	schemaStep = regexp.MustCompile(`^\.(?:properties\[([^\]]*)\]|(items|additionalProperties)\b)`)
)

// reasonOf turns the server's path into the CRD into a version and a path into its objects.
func reasonOf(fault *field.Error, crd *spec) reason {
	var found reason
	rest := fault.Field
	if match := versionPrefix.FindStringSubmatch(rest); match != nil {
		rest = rest[len(match[0]):]
		index, _ := strconv.Atoi(match[1])
		if match[1] != "" || len(crd.Versions) == 1 {
			found.version = crd.Versions[index].Name
		}
	}
	if inSchema, ok := strings.CutPrefix(rest, "openAPIV3Schema"); ok {
		found.path, rest = objectPath(inSchema)
	}
	message := fault.Type.String()
	if value, ok := fault.BadValue.(string); ok && value != "" {
		message += fmt.Sprintf(": %q", value)
	}
	found.detail = flatten(": ", rest, message, fault.Detail)
	return found
}

// objectPath divides a path into a schema into the field that it describes and the keyword.
func objectPath(schemaPath string) (path, keyword string) {
	path = "."
	for {
		match := schemaStep.FindStringSubmatch(schemaPath)
		if match == nil {
			return path, strings.TrimPrefix(schemaPath, ".")
		}
		schemaPath = schemaPath[len(match[0]):]
		switch match[2] {
		case "items":
			path = joinPath(path, "[*]")
		case "additionalProperties":
			path = joinPath(path, ".*")
		default:
			path = joinPath(path, fieldStep(match[1]))
		}
	}
}
