package render

import (
	"fmt"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// Object is a rendered object and where it came from.
type Object struct {
	manifest.Object
	From *Output
}

// InFolder tells whether the object comes from crds/.
func (o Object) InFolder() bool { return IsCRDFile(o.From.File) }

// Objects returns the objects of a render, those of crds/ first. It passes over the broken output of a
// template that lacked a required value.
func (e *Engine) Objects(rendered *Outputs, depth manifest.Depth) ([]Object, error) {
	all := make([]Object, 0, len(rendered.CRDFiles)+len(rendered.Templates))
	for _, outputs := range [][]Output{rendered.CRDFiles, rendered.Templates} {
		for i := range outputs {
			output := &outputs[i]
			objects, err := e.outputObjects(output, depth)
			if err != nil && output.Refusal == "" {
				return nil, err
			}
			for _, object := range objects {
				all = append(all, Object{object, output})
			}
		}
	}
	return all, nil
}

func (e *Engine) outputObjects(output *Output, depth manifest.Depth) ([]manifest.Object, error) {
	if IsCRDFile(output.File) {
		return e.FileObjects(output.Path, output.Data, depth)
	}
	if !output.IsManifest() || strings.TrimSpace(output.Text) == "" {
		return nil, nil
	}
	objects, err := parseOnce(outputObjects, output.Text, depth, manifest.Parse)
	if err != nil {
		return nil, fmt.Errorf("%s: in its output, %w; helm template --debug shows that output", output.Path, err)
	}
	return objects, nil
}

// FileObjects returns the objects in a file of crds/. Errors name path.
func (e *Engine) FileObjects(path string, data []byte, depth manifest.Depth) ([]manifest.Object, error) {
	objects, err := parseOnce(fileObjects, chartfile.Text(data), depth, manifest.ParseFile)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct that line", path, err)
	}
	return objects, nil
}

type objectsKey struct {
	text  cache.Key
	depth manifest.Depth
}

type (
	objectsCache = cache.Cache[objectsKey, []manifest.Object]
	parser       = func(text string, depth manifest.Depth) ([]manifest.Object, error)
)

// These outlive an engine, because the versions of a chart share most of their CRDs.
var (
	fileObjects   = cache.New[objectsKey, []manifest.Object](32 << 20)
	outputObjects = cache.New[objectsKey, []manifest.Object](48 << 20)
)

// parseOnce remembers what parse returns. What was checked whole also serves a check of the heads,
// so the split's output is not parsed again where it repeats upstream's.
func parseOnce(known *objectsCache, text string, depth manifest.Depth, parse parser) ([]manifest.Object, error) {
	key := cache.KeyOfString(text)
	for _, checked := range []manifest.Depth{manifest.Whole, depth} {
		if objects, ok := known.Get(objectsKey{key, checked}); ok {
			return objects, nil
		}
	}
	objects, err := parse(text, depth)
	if err == nil {
		const bytesPerObject = 1 << 10
		known.Put(objectsKey{key, depth}, objects, len(text)+bytesPerObject*len(objects))
	}
	return objects, err
}

// CRDs returns the objects that are CRDs.
func CRDs(objects []Object) []Object {
	var crds []Object
	for _, object := range objects {
		if object.IsCRD() {
			crds = append(crds, object)
		}
	}
	return crds
}

// EachOnce returns one copy of each CRD, and the pairs of copies that differ in essence.
// Helm skips a crd-install hook, so any other copy comes before it.
func EachOnce(crds []Object) (unique []Object, conflicts [][2]Object) {
	first := map[string]Object{}
	for _, dead := range []bool{false, true} {
		for _, crd := range crds {
			if crd.IsDeadHook() != dead {
				continue
			}
			other, seen := first[crd.Name()]
			if !seen {
				first[crd.Name()] = crd
				unique = append(unique, crd)
			} else if other.IsDeadHook() == dead && differInEssence(other, crd) {
				conflicts = append(conflicts, [2]Object{other, crd})
			}
		}
	}
	return unique, conflicts
}

func differInEssence(a, b Object) bool {
	difference, err := manifest.Essence.Compare(a.Object, b.Object)
	return difference != nil || err != nil
}
