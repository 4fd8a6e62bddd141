package split

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	yaml "go.yaml.in/yaml/v3"
	jsonyaml "sigs.k8s.io/yaml"

	"github.com/crdsplit/crdsplit/internal/keep"
	"github.com/crdsplit/crdsplit/internal/yamledit"
	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// documentStart leads every file that goes into a carrier. `helm show crds` in Helm 3 prints
// the files with nothing between them, so without it they would merge into one document.
const documentStart = "---\n"

// folder is the crds/ of one instance.
type folder struct {
	instance *discover.Instance
	// objects are in the order in which Helm installs them.
	objects []folderObject
	// inSet tells whether the instance is enabled by the values of the set.
	inSet bool
}

// folderObject is one object of crds/, ready to be a file of a carrier.
type folderObject struct {
	// name and group are those of a CRD. Both are empty for any other object.
	name, group string
	// from is the file in which upstream has it, within its chart.
	from string
	data []byte
}

func (o folderObject) isCRD() bool { return o.name != "" }

// readFolders lists upstream's folders in the order in which Helm installs them. If none has a
// CRD, there is nothing to keep in order, and they all stay as they are.
func (s *splitter) readFolders() error {
	if len(s.inv.Folders) == 0 {
		return nil
	}
	byChart := map[*chartfile.Chart][]folderObject{}
	for _, n := range installOrder(s.inv.Instances) {
		objects, known := byChart[n.Chart]
		if !known {
			var err error
			if objects, err = s.readFolder(n); err != nil {
				return err
			}
			byChart[n.Chart] = objects
		}
		if len(objects) > 0 {
			s.folders = append(s.folders, &folder{instance: n, objects: objects, inSet: s.inv.Set.Enabled[n.ID]})
		}
	}
	return applyCopiesAlike(s.folders)
}

// applyCopiesAlike has Argo CD apply every copy of a CRD on the server's side if one is large enough
// to need that. In the cluster they are one object.
func applyCopiesAlike(folders []*folder) error {
	copies := map[string][]*folderObject{}
	for _, f := range folders {
		for i, object := range f.objects {
			if object.isCRD() {
				copies[object.name] = append(copies[object.name], &f.objects[i])
			}
		}
	}
	isLarge := func(crd *folderObject) bool { return bytes.Contains(crd.data, []byte(keep.WithOptions("", true))) }
	for _, name := range slices.Sorted(maps.Keys(copies)) {
		if len(copies[name]) == 1 || !slices.ContainsFunc(copies[name], isLarge) {
			continue
		}
		for _, crd := range slices.DeleteFunc(copies[name], isLarge) {
			body := bytes.TrimPrefix(crd.data, []byte(documentStart))
			edited, err := yamledit.EditEntry(body, "metadata", yaml.MappingNode, askForServerSideApply)
			if err != nil {
				return fmt.Errorf("%s: %w", crd.from, err)
			}
			crd.data = slices.Concat([]byte(documentStart), edited)
		}
	}
	return nil
}

func askForServerSideApply(metadata *yaml.Node) {
	annotations := yamledit.Child(metadata, "annotations", yaml.MappingNode)
	options := yamledit.Child(annotations, keep.OptionsAnnotation, yaml.ScalarNode)
	options.SetString(keep.WithOptions(options.Value, true))
}

func (s *splitter) readFolder(n *discover.Instance) ([]folderObject, error) {
	var all []folderObject
	for _, file := range n.Chart.Helm.Files {
		if !render.IsCRDFile(file.Name) {
			continue
		}
		objects, err := s.engine.FileObjects(n.Path+"/"+file.Name, file.Data, manifest.Whole)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			switch {
			case object.IsCRD() && s.wants(object.Group()):
				crd, err := s.protectStatic(object)
				if err != nil {
					return nil, fmt.Errorf("%s/%s: %w", n.Path, file.Name, err)
				}
				crd.from = file.Name
				all = append(all, crd)
			case !s.isShared():
				all = append(all, folderObject{from: file.Name, data: []byte(documentStart + object.Text + "\n")})
			}
		}
	}
	return all, nil
}

// protectedCRDs holds static CRDs by their text, which most versions of a chart leave as it was.
var protectedCRDs = cache.New[cache.Key, folderObject](16 << 20)

func (s *splitter) protectStatic(crd manifest.Object) (folderObject, error) {
	key := cache.KeyOfString(crd.Text).Then(cache.KeyOf(s.opts.StripDescriptions))
	return protectedCRDs.Remember(key, len(crd.Text), func() (folderObject, error) { return s.protect(crd, nil) })
}

// protect returns a CRD with the annotations that keep it from being deleted, and without the
// labels and annotations that drop names.
func (s *splitter) protect(crd manifest.Object, drop func(section, key string) bool) (folderObject, error) {
	if s.opts.StripDescriptions {
		var err error
		if crd, err = crd.StripDescriptions(); err != nil {
			return folderObject{}, err
		}
	}
	data, err := crd.Protect(drop)
	if err != nil {
		return folderObject{}, err
	}
	if bytes.Contains(data, []byte(droppedWords)) {
		if data, err = specAsJSON(data); err != nil {
			return folderObject{}, err
		}
	}
	if !bytes.HasPrefix(data, []byte(documentStart)) {
		data = slices.Insert(data, 0, []byte(documentStart)...)
	}
	return folderObject{name: crd.Name(), group: crd.Group(), data: data}, nil
}

// droppedWords are taken out of a template's output by Helm, and a static CRD may become one.
const droppedWords = "<no value>"

// specAsJSON rewrites a CRD with its spec as JSON, which escapes droppedWords.
func specAsJSON(crd []byte) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := jsonyaml.Unmarshal(crd, &fields); err != nil {
		return nil, err
	}
	spec := fields["spec"]
	delete(fields, "spec")
	rest, err := jsonyaml.Marshal(fields)
	return fmt.Appendf(rest, "spec: %s\n", spec), err
}

// installOrder sorts instances as Helm walks them for crds/: a chart comes before its subcharts,
// and of those the ones that it does not declare come first.
func installOrder(instances []*discover.Instance) []*discover.Instance {
	children := map[*discover.Instance][]*discover.Instance{}
	for _, n := range instances[1:] {
		children[n.Parent] = append(children[n.Parent], n)
	}
	var ordered []*discover.Instance
	var visit func(n *discover.Instance)
	visit = func(n *discover.Instance) {
		ordered = append(ordered, n)
		slices.SortStableFunc(children[n], func(a, b *discover.Instance) int { return declaredAt(a) - declaredAt(b) })
		for _, child := range children[n] {
			visit(child)
		}
	}
	visit(instances[0])
	return ordered
}

// declaredAt returns the index of a subchart among its parent's dependencies, or -1 if none of
// them matches its name and version, or if Helm does not read them.
func declaredAt(n *discover.Instance) int {
	if n.Parent.IsDormant() {
		return -1
	}
	parent := n.Parent.Chart
	return slices.IndexFunc(parent.Helm.Metadata.Dependencies, func(d *dependency) bool {
		return render.NameOf(d) == n.Name && render.Resolve(parent, d) == n.Chart
	})
}

// moves tells whether a file of crds/ has left its place for the carriers.
func (s *splitter) moves(ref discover.Ref) bool {
	return slices.ContainsFunc(s.folders, func(f *folder) bool {
		return f.instance.Chart == ref.Chart &&
			slices.ContainsFunc(f.objects, func(o folderObject) bool { return o.from == ref.File })
	})
}
