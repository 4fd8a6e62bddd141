package split

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/format"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
)

// A condition sees only the values below the chart that declares it, and obeys
// the first of its paths that is set. So the charts that deliver crds/ sit in
// one of three places:
//
//   - In the companion's "groups" chart, whose own condition is installOnce.
//     Nesting makes a true AND of enabled, installOnce and the group.
//   - Beside it, for the copies of templated CRDs where "groups" is already on
//     by default for upstream's crds/.
//   - In the parent, as carriers, where upstream's conditions must decide too.
//
// The last two list their conditions, and the generated templates fail for the
// combinations that such a list gets wrong.

// crdFile is a protected CRD, ready for crds/.
type crdFile struct {
	name, group string
	data        []byte
}

// staticCRD is a CRD from the crds/ of one instance.
type staticCRD struct {
	crdFile
	instance *discover.Instance
}

// nested is a generated chart and its declaration.
type nested struct {
	dependency
	files    []chartfile.File
	children []nested
}

// folders are the generated charts that deliver crds/.
type folders struct {
	inCompanion, inParent []nested
	// copies are upstream's crds/ for the source chart, where templates can read them.
	copies []chartfile.File
	// follows is the instance whose condition the companion's falls back to, if any.
	follows *discover.Instance
	// vendored: "groups" is on by default in the parent.
	vendored bool
}

func (s *splitter) planFolders(ctx context.Context) error {
	static, err := s.staticCRDs()
	if err != nil {
		return err
	}
	s.folders.follows = s.commonGate(static)
	var direct, alone []crdFile
	var gated []staticCRD
	inSet := map[string]bool{}
	for _, crd := range static {
		if len(crd.instance.Gates()) > 0 && s.folders.follows == nil {
			gated = append(gated, crd)
		} else {
			direct, inSet[crd.name] = append(direct, crd.crdFile), true
		}
	}
	for _, crd := range gated {
		if s.inv.Set.Enabled[crd.instance.ID] && !inSet[crd.name] {
			alone, inSet[crd.name] = append(alone, crd.crdFile), true
		}
	}
	frozen, err := s.freeze(ctx, inSet)
	if err != nil {
		return err
	}
	s.planCompanionFolders(direct, alone, frozen)
	if len(s.opts.Only) == 0 {
		s.planCarriers(gated)
	}
	return nil
}

func (s *splitter) planCompanionFolders(direct, alone, frozen []crdFile) {
	if s.folders.follows != nil {
		s.plan.Follows = s.folders.follows.ID
	}
	groups := nested{dependency: dependency{Name: "groups", Condition: "installOnce,internal.never"}}
	add := func(to *[]nested, path []string, kind, condition string, files []crdFile) {
		for _, group := range groupsOf(files) {
			key := format.GroupKey(group)
			chart := folderChart(kind+"_"+key, strings.ReplaceAll(condition, "KEY", key), inGroup(files, key))
			*to = append(*to, chart)
			folder := planFolder{Path: append(slices.Clip(path), chart.Name), Groups: []string{group}, Chart: s.plan.Follows, InSet: true, OnceOnly: kind != "crds"}
			if s.folders.follows != nil {
				folder.Conditions = s.folders.follows.ConditionPaths()
			}
			s.plan.Folders = append(s.plan.Folders, folder)
		}
	}
	add(&groups.children, []string{"groups"}, "crds", "KEY", direct)
	add(&groups.children, []string{"groups"}, "alone", "alone,KEY", alone) // the parent sets alone to false
	if s.folders.vendored = len(direct) > 0; s.folders.vendored {
		groups.Condition = "installOnce,internal.vendored"
		add(&s.folders.inCompanion, nil, "once", "groups.KEY,installOnce,internal.never", frozen)
	} else {
		add(&groups.children, []string{"groups"}, "once", "KEY", frozen)
	}
	if len(groups.children) > 0 {
		s.folders.inCompanion = append(s.folders.inCompanion, groups)
	}
}

// staticCRDs protects each CRD of upstream's crds/ once, and lists it for each instance.
func (s *splitter) staticCRDs() ([]staticCRD, error) {
	var all []staticCRD
	copies := map[string]string{} // a CRD's text to the name of its copy
	protected := map[string]crdFile{}
	for _, n := range s.inv.Instances {
		for _, folder := range s.inv.Folders {
			for _, object := range folder.Objects {
				if folder.Chart != n.Chart || !object.IsCRD() || !s.wants(object.Group()) {
					continue
				}
				name, known := copies[object.Text]
				if !known {
					file, err := s.crdFile(object, nil)
					if err != nil {
						return nil, fmt.Errorf("%s/%s: %w", n.Path, folder.File, err)
					}
					name = freeName("static/"+file.name, ".yaml", func(name string) bool { return protected[name].data != nil })
					copies[object.Text], protected[name] = name, file
					s.folders.copies = append(s.folders.copies, chartfile.File{Name: name, Data: file.data})
				}
				file := protected[name]
				all = append(all, staticCRD{file, n})
				s.plan.Static = append(s.plan.Static, planStatic{Name: file.name, Group: file.group, Chart: n.ID, From: n.Path + "/" + folder.File, Copy: name})
			}
		}
	}
	return all, nil
}

func (s *splitter) crdFile(object manifest.Object, drop func(section, key string) bool) (file crdFile, err error) {
	if s.opts.StripDescriptions {
		if object, err = object.StripDescriptions(); err != nil {
			return file, err
		}
	}
	data, err := object.Protect(drop)
	return crdFile{object.Name(), object.Group(), data}, err
}

// commonGate returns the one condition that all the CRDs hang on, if there is
// such a one and it matters: the companion's own condition can then include it.
func (s *splitter) commonGate(static []staticCRD) *discover.Instance {
	if len(static) == 0 {
		return nil
	}
	gates := static[0].instance.Gates()
	for _, n := range s.inv.Instances {
		own := n.Gates()
		if !s.holdsCRDs(n.Chart) {
			continue
		}
		isStatic := slices.ContainsFunc(static, func(crd staticCRD) bool { return crd.instance == n })
		if len(gates) != 1 || len(own) == 0 || own[0] != gates[0] || isStatic && len(own) > 1 {
			return nil
		}
	}
	return gates[0]
}

// folderChart holds each distinct CRD once in crds/.
func folderChart(name, condition string, crds []crdFile) nested {
	chart := nested{dependency: dependency{Name: name, Condition: condition}}
	names, held := map[string]bool{}, map[*byte]bool{}
	for _, crd := range crds {
		if !held[&crd.data[0]] {
			file := freeName("crds/"+crd.name, ".yaml", func(name string) bool { return names[name] })
			names[file], held[&crd.data[0]] = true, true
			chart.files = append(chart.files, chartfile.File{Name: file, Data: crd.data})
		}
	}
	return chart
}

// groupsOf returns one API group for each key under groups.
func groupsOf(files []crdFile) []string {
	byKey := map[string]string{}
	for _, file := range files {
		byKey[format.GroupKey(file.group)] = file.group
	}
	return slices.Sorted(maps.Values(byKey))
}

func inGroup(files []crdFile, key string) []crdFile {
	return slices.DeleteFunc(slices.Clone(files), func(file crdFile) bool { return format.GroupKey(file.group) != key })
}

// freeName numbers a name until it is not taken.
func freeName(stem, extension string, taken func(string) bool) string {
	name := stem + extension
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s_%d%s", stem, n, extension)
	}
	return name
}
