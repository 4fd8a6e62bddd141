package render

import (
	"fmt"

	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// Object is a rendered object and where it came from.
type Object struct {
	manifest.Object
	From *Output
}

// InFolder tells whether the object comes from crds/.
func (o Object) InFolder() bool { return IsCRDFile(o.From.File) }

// Objects returns the objects of a result, those of crds/ first. It passes over
// the broken output of a template that lacked a required value.
func (e *Engine) Objects(result *Result, depth manifest.Depth) ([]Object, error) {
	var all []Object
	for _, outputs := range [][]Output{result.CRDFiles, result.Templates} {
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
	if !output.IsManifest() {
		return nil, nil
	}
	objects, err := e.remember(output.Text, depth, func() ([]manifest.Object, error) { return manifest.Parse(output.Text, depth) })
	if err != nil {
		return nil, fmt.Errorf("%s: in its output, %w; helm template --debug shows that output", output.Path, err)
	}
	return objects, nil
}

// FileObjects returns the objects in a file of crds/. Errors name path.
func (e *Engine) FileObjects(path string, data []byte, depth manifest.Depth) ([]manifest.Object, error) {
	if len(data) == 0 {
		return nil, nil
	}
	objects, err := e.remember(sliceID{&data[0], len(data)}, depth, func() ([]manifest.Object, error) { return manifest.ParseFile(data, depth) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct that line", path, err)
	}
	return objects, nil
}

// remember keeps what was checked whole. That is upstream's output, most of
// which the split repeats.
func (e *Engine) remember(key any, depth manifest.Depth, parse func() ([]manifest.Object, error)) ([]manifest.Object, error) {
	if known, ok := e.objects.Load(key); ok {
		return known.([]manifest.Object), nil
	}
	objects, err := parse()
	if err == nil && depth == manifest.Whole {
		e.objects.Store(key, objects)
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

// EachOnce returns one copy of each CRD, and the pairs of copies that differ in
// essence. Helm skips a crd-install hook, so any other copy comes before it.
func EachOnce(crds []Object) (unique []Object, conflicts [][2]Object) {
	first := map[string]Object{}
	for _, dead := range []bool{false, true} {
		for _, crd := range crds {
			if crd.IsDeadHook() != dead {
				continue
			}
			if other, seen := first[crd.Name()]; !seen {
				first[crd.Name()], unique = crd, append(unique, crd)
			} else if other.IsDeadHook() == dead {
				if difference, err := manifest.Essence.Compare(other.Object, crd.Object); difference != nil || err != nil {
					conflicts = append(conflicts, [2]Object{other, crd})
				}
			}
		}
	}
	return unique, conflicts
}
