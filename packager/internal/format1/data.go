package format1

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/shell"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// table is a map as YAML and JSON are read.
type table = map[string]any

var errValues = errors.New("it has a value that is neither upstream's nor one that crdsplit wrote")

// within tells whether a value holds nothing that another lacks.
func within(value, allowed any) bool {
	entries, isTable := value.(table)
	if !isTable {
		return value == nil || render.JSON(value) == render.JSON(allowed)
	}
	allowedEntries, _ := allowed.(table)
	for key, entry := range entries {
		allowedEntry, present := allowedEntries[key]
		if !present || !within(entry, allowedEntry) {
			return false
		}
	}
	return true
}

// asTable returns a value as it reads after it was written as JSON.
func asTable(value any) table {
	var entries table
	_ = json.Unmarshal([]byte(render.JSON(value)), &entries) // Anything else has no entries.
	return entries
}

// switchDefaults returns the values that both charts gave the companion.
func switchDefaults(vendored bool) table {
	return table{
		"guard": true, "annotations": table{}, "labels": table{}, "groups": table{"alone": false},
		"internal": table{"vendored": vendored, "never": false},
	}
}

// parentValues holds the parent to have gained only the switches, as each Helm reads it.
func (a *audit) parentValues() error {
	for _, helm := range render.Helms {
		upstream, err := a.Engine.For(helm).Defaults(a.Upstream.Chart)
		if err != nil {
			upstream = a.Upstream.Chart.Helm.Values
		}
		allowed := table{a.Companion.Name(): switchDefaults(true)}
		maps.Copy(allowed, upstream)
		if a.exceeds(helm, a.Parent, allowed) {
			return errValues
		}
	}
	return nil
}

func (a *audit) companionValues() error {
	allowed := switchDefaults(false)
	allowed["parent"] = table{"releaseName": "", "namespace": "", "values": table{}}
	allowed["caBundle"] = ""
	for _, helm := range render.Helms {
		if a.exceeds(helm, a.Companion.Chart, allowed) {
			return errValues
		}
	}
	return nil
}

// exceeds tells whether a Helm finds more default values in a chart than those allowed.
func (a *audit) exceeds(helm render.Helm, c *chartfile.Chart, allowed table) bool {
	values, err := a.Engine.For(helm).Defaults(c)
	return err == nil && !within(values, allowed)
}

// leftInFolder accounts for a file of crds/ that has kept the objects which are not CRDs.
func leftInFolder(ref discover.Ref, data []byte) error {
	objects, err := manifest.ParseFile(string(ref.Data()), manifest.Heads)
	var others []byte
	for _, object := range objects {
		if !object.IsCRD() {
			others = append(others, "---\n"+object.Text+"\n"...)
		}
	}
	if err != nil || !bytes.Equal(data, others) {
		return errStrange
	}
	return nil
}

// crdFile accounts for a generated file that holds one CRD of upstream's crds/, or of the companion's set.
func (a *audit) crdFile(data []byte) error {
	objects, err := manifest.ParseFile(string(data), manifest.Whole)
	if err != nil || len(objects) != 1 || !objects[0].IsCRD() {
		return errStrange
	}
	isOriginal := func(original manifest.Object) bool { return a.isProtectedCopy(objects[0], original) }
	for _, folder := range a.Upstream.Folders {
		if slices.ContainsFunc(folder.Objects, isOriginal) {
			return nil
		}
	}
	if slices.ContainsFunc(a.Upstream.Set.Objects, func(o render.Object) bool { return isOriginal(o.Object) }) {
		return nil
	}
	return errors.New("upstream has no such CRD")
}

// isProtectedCopy allows for the two annotations that protect a CRD, and for lost labels and annotations.
func (a *audit) isProtectedCopy(copied, original manifest.Object) bool {
	if !original.IsCRD() || original.Name() != copied.Name() || !copied.IsProtected() {
		return false
	}
	if a.Companion.StripDescriptions {
		stripped, err := original.StripDescriptions()
		if err != nil {
			return false
		}
		original = stripped
	}
	metadata := asTable(copied.Metadata)
	annotations, _ := metadata["annotations"].(table)
	delete(annotations, manifest.PolicyAnnotation)
	delete(annotations, manifest.SyncAnnotation)
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	difference, err := manifest.Essence.Compare(copied, original)
	return err == nil && difference == nil && within(metadata, asTable(original.Metadata)) &&
		slices.Equal(copied.OtherSyncOptions(), original.OtherSyncOptions())
}

// decodeExactly reads JSON that crdsplit wrote. Go matches a field's name in any case and Helm does
// not, so it also refuses a key that is not spelled as the field is.
func decodeExactly[T any](data []byte) (T, error) {
	var decoded T
	var plain table
	if json.Unmarshal(data, &decoded) != nil || json.Unmarshal(data, &plain) != nil {
		return decoded, errStrange
	}
	if !within(plain, asTable(decoded)) {
		return decoded, errStrange
	}
	return decoded, nil
}

// imitation accounts for the values and the .Chart with which a companion runs upstream's templates.
func (a *audit) imitation(data []byte) error {
	imitation, err := decodeExactly[struct {
		Values table `json:"values"`
		Charts map[string]struct {
			Chart  table  `json:"chart"`
			Files  string `json:"files"`
			Values table  `json:"values"`
		} `json:"charts"`
		// These can only name templates that are accounted for, and all but their CRDs is dropped.
		Templates []table `json:"templates"`
	}](data)
	if err != nil {
		return err
	}
	values := table{"tags": nil}
	maps.Copy(values, asTable(a.Upstream.Set.Values))
	if !within(imitation.Values, values) {
		return errValues
	}
	for _, n := range a.Upstream.Instances {
		about := imitation.Charts[n.ID]
		delete(imitation.Charts, n.ID)
		known := append(textsOf(asTable(n.Chart.Helm.Metadata)), "", n.Name)
		isNew := func(text string) bool { return !slices.Contains(known, text) }
		if slices.ContainsFunc(textsOf(about.Chart), isNew) || !within(about.Values, asTable(n.Chart.Helm.Values)) {
			return errValues
		}
	}
	if len(imitation.Charts) > 0 {
		return errStrange
	}
	return nil
}

// textsOf returns the strings among the values of a table, at any depth.
func textsOf(value any) []string {
	var texts []string
	switch value := value.(type) {
	case string:
		texts = append(texts, value)
	case table:
		texts = textsOf(slices.Collect(maps.Values(value)))
	case []any:
		for _, item := range value {
			texts = append(texts, textsOf(item)...)
		}
	}
	return texts
}

// plan accounts for those parts of the helpers' plan that can add to what renders, or that go into a
// command. The others only leave upstream's CRDs out, or fail the render.
func (a *audit) plan(text string) error {
	var plan table
	if json.Unmarshal([]byte(text), &plan) != nil {
		return errStrange
	}
	statics, _ := plan["static"].([]any)
	for _, static := range statics {
		file, _ := asTable(static)["copy"].(string)
		if !strings.HasPrefix(file, "static/") {
			return errStrange
		}
	}
	if a.Parent == nil {
		return nil
	}
	// The added keys are hidden from upstream's templates, so none may be upstream's.
	for _, key := range textsOf(plan["added"]) {
		_, isValue := a.Upstream.Chart.Helm.Values[key]
		hasName := func(sub *chartfile.Chart) bool { return sub.Name() == key }
		if isValue || !slices.ContainsFunc(a.Parent.Subcharts, hasName) || a.isUpstreamSubchart(key) {
			return errStrange
		}
	}
	if plan["parentRef"] != a.reference(a.Parent.Name()) || plan["companionRef"] != a.reference(a.Companion.Name()) {
		return errStrange
	}
	return nil
}

// reference returns a chart as the guard's commands name it.
func (a *audit) reference(name string) string {
	version := a.Parent.Helm.Metadata.Version
	repository := a.Companion.RepositoryIn(a.Parent)
	if repository == "" {
		return shell.Word("./" + name + "-" + version + ".tgz")
	}
	return shell.Word(strings.TrimSuffix(repository, "/")+"/"+name) + " --version " + shell.Word(version)
}
