// Package split builds the companion chart and rewrites the parent. It is
// pure: the same inventory and options give the same files.
//
// A template that makes CRDs stays at its place as a short stub, and its text
// moves to the companion as a named template. CRDs in crds/ move to small
// generated charts, because only a dependency's condition can turn crds/ off.
package split

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/shell"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// ErrName marks a name that the companion cannot have.
var ErrName = errors.New("the companion cannot have this name")

// Options shape a split. The zero value is ready to use.
type Options struct {
	// Name is the companion's. Default: see Name.
	Name string
	// Repository is where the charts will be published. Default: none.
	Repository string
	// StripDescriptions removes the descriptions from the CRDs' schemas.
	StripDescriptions bool
	// Only restricts the companion to these API groups, and makes no parent.
	Only []string
}

// Charts is a split chart, not yet proved.
type Charts struct {
	// Parent holds Companion as a subchart. It is nil with Options.Only.
	Parent, Companion *chartfile.Chart
	// Kept are the files whose CRD text had to stay in the parent.
	Kept []Kept
	// Tied are the CRDs that installOnce=true cannot deliver.
	Tied []Tied
}

// Kept is a file that still holds CRD text in the parent, and why.
type Kept struct{ File, Why string }

// splitter holds the state of Split.
type splitter struct {
	engine *render.Engine
	inv    *discover.Inventory
	opts   Options
	// name is the companion's, and prefix starts the generated named templates.
	name, prefix string
	plan         plan
	folders      folders
	kept         []Kept
}

// Split builds the two charts.
func Split(ctx context.Context, engine *render.Engine, inv *discover.Inventory, opts Options) (*Charts, error) {
	name, err := Name(inv.Chart, opts.Name)
	if err != nil {
		return nil, err
	}
	s := &splitter{engine: engine, inv: inv, opts: opts, name: name}
	s.prefix = name + "@" + inv.Chart.Helm.Metadata.Version + "/"
	s.makePlan()
	if err := s.planFolders(ctx); err != nil {
		return nil, err
	}
	result := &Charts{Tied: s.plan.Tied}
	if result.Companion, err = s.companion(); err != nil {
		return nil, err
	}
	if len(opts.Only) == 0 {
		result.Parent, err = s.parent(result.Companion)
	}
	result.Kept = s.kept
	return result, err
}

// Names become keys of values and parts of conditions, so they hold no dots.
var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	notInAName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

func safeName(text string) string {
	return strings.TrimLeft(notInAName.ReplaceAllString(text, "-"), "-_")
}

// CheckName refuses a name that no companion can have.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: %q; use letters, digits, - and _ in --crds-name", ErrName, name)
	}
	return nil
}

// Name returns the companion's name: the one given, or the chart's name and
// "-crds", or "-split-crds" where upstream has a subchart or a value of that name.
func Name(c *chartfile.Chart, given string) (string, error) {
	taken := func(name string) bool {
		_, isValue := c.Helm.Values[name]
		return isValue || name == c.Name() || name == "global" || name == "tags" || subchartExists(c, name)
	}
	name := cmp.Or(given, safeName(c.Name()+"-crds"))
	if given == "" && taken(name) {
		name = safeName(c.Name() + "-split-crds")
	}
	if err := CheckName(name); err != nil {
		return "", err
	}
	if taken(name) {
		return "", fmt.Errorf("%w: %s already uses %q; choose another with --crds-name", ErrName, c.Name(), name)
	}
	return name, nil
}

func (s *splitter) makePlan() {
	p := &s.plan
	p.ParentRef, p.CompanionRef = s.reference(s.inv.Chart.Name()), s.reference(s.name)
	p.Only, p.Strip, p.Added = s.opts.Only, s.opts.StripDescriptions, []string{s.name}
	for _, known := range s.inv.Known {
		if group := manifest.GroupOf(known.Name); s.wants(group) {
			p.Groups = append(p.Groups, group)
		}
		if !render.IsCRDFile(known.File) {
			p.Guarded = append(p.Guarded, known.Name)
		}
	}
	slices.Sort(p.Groups)
	p.Groups, p.Guarded = slices.Compact(p.Groups), slices.Compact(p.Guarded)
	for _, t := range s.inv.Templates {
		p.GuardOwned = p.GuardOwned || t.DynamicNames
	}
	p.Random = slices.ContainsFunc(s.runs(), func(t *discover.Template) bool { return t.UsesRandom })
	for _, n := range s.instances() {
		chart := planChart{ID: n.ID, Name: n.Name, Conditions: n.Conditions, Tags: n.Tags}
		if n.Parent != nil {
			chart.Parent = n.Parent.ID
		}
		p.Charts = append(p.Charts, chart)
	}
}

func (s *splitter) wants(group string) bool {
	return len(s.opts.Only) == 0 || slices.Contains(s.opts.Only, group)
}

// holdsCRDs tells whether a chart has CRDs of its own.
func (s *splitter) holdsCRDs(c *chartfile.Chart) bool {
	return slices.ContainsFunc(s.inv.Folders, func(f *discover.Folder) bool { return f.Chart == c }) ||
		slices.ContainsFunc(s.inv.Templates, func(t *discover.Template) bool { return t.Chart == c })
}

// leadsToCRDs tells whether a chart or any chart below it has CRDs.
func (s *splitter) leadsToCRDs(c *chartfile.Chart) bool {
	return c == s.inv.Chart || s.holdsCRDs(c) || slices.ContainsFunc(c.Subcharts, s.leadsToCRDs)
}

// instances returns those that the CRDs can depend on, each after its parent.
func (s *splitter) instances() []*discover.Instance {
	if slices.ContainsFunc(s.runs(), func(t *discover.Template) bool { return t.UsesSubcharts }) {
		return s.inv.Instances
	}
	return slices.DeleteFunc(slices.Clone(s.inv.Instances), func(n *discover.Instance) bool { return !s.leadsToCRDs(n.Chart) })
}

// firstInstance returns the first place at which a chart is used.
func (s *splitter) firstInstance(c *chartfile.Chart) *discover.Instance {
	return s.inv.Instances[slices.IndexFunc(s.inv.Instances, func(n *discover.Instance) bool { return n.Chart == c })]
}

// sourceName returns the name of the named template that holds a file's text.
func (s *splitter) sourceName(ref discover.Ref) string {
	return s.prefix + s.firstInstance(ref.Chart).Location(ref.File)
}

// reference returns a chart as a word or two of a helm command.
func (s *splitter) reference(name string) string {
	version := s.inv.Chart.Helm.Metadata.Version
	if s.opts.Repository == "" {
		return shell.Word("./" + name + "-" + version + ".tgz")
	}
	return shell.Word(strings.TrimSuffix(s.opts.Repository, "/")+"/"+name) + " --version " + shell.Word(version)
}
