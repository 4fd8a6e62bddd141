package discover

import (
	"slices"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover/analysis"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Ref names a file of a chart or of one of its subcharts.
type Ref = analysis.Ref

// Inventory is what a chart has to do with CRDs.
type Inventory struct {
	Chart     *chartfile.Chart
	Instances []*Instance
	// Folders are the files in crds/ that hold CRDs.
	Folders []*Folder
	// Templates can make CRDs. They are in the order in which Helm runs them.
	Templates []*Template
	// Preparers change values that one of Templates reads.
	Preparers []*Template
	// Helpers are all the template files, in the order in which Helm parses them.
	Helpers []Ref
	// DataFiles hold the text of CRDs, and templates read them through .Files.
	DataFiles []DataFile
	// FolderReaders are the template files whose code reads files of crds/.
	FolderReaders map[Ref]bool
	// TopKeys are the keys at the top of the values that the top chart's templates read.
	TopKeys map[string]bool
	// Exposure says where templates could see what a split adds.
	Exposure analysis.Exposure

	// Default is the chart with its default values.
	Default Rendering
	// Set is the chart with CRDValues. Its CRDs are those that the companion installs on its own.
	Set Rendering
	// CRDValues are those that the caller gave, and those that turn the CRDs on where there would
	// be none.
	CRDValues map[string]any
	// Known is every CRD that the chart can deliver, by name, then by origin.
	Known []Known

	// The rest is for the user to know, and never shapes a split.

	// Jobs apply or delete CRDs by themselves.
	Jobs []Job
	// FixedWebhooks are the conversion webhooks that do not follow the release.
	FixedWebhooks []FixedWebhook
	// RemoteSchemas are the schemas of values that Helm cannot check without the network.
	RemoteSchemas []RemoteSchema
	// LooseFiles hold CRDs, in a chart of which Helm itself installs none. Each is counted from
	// the top chart.
	LooseFiles []string
}

// MakesCRDs tells whether an output is that of one of Templates.
func (inv *Inventory) MakesCRDs(output render.Output) bool {
	return slices.ContainsFunc(inv.Templates, func(t *Template) bool { return t.Ref == refOf(&output) })
}

// Folder is a file in crds/ that holds at least one CRD.
type Folder struct {
	Ref
	Objects []manifest.Object
}

// Template is a template that can make a CRD, or that prepares values for one.
type Template struct {
	Ref
	// Stays says why the parent must keep its text. It is empty if the text can move.
	Stays string
	// Includes are the template files that it includes by path.
	Includes []Ref
	// DynamicNames is set where only a render can give the name of one of its CRDs.
	DynamicNames bool
	// UsesFiles, UsesRandom and UsesSubcharts say what it or its helpers use.
	UsesFiles, UsesRandom, UsesSubcharts bool

	script *analysis.Script
	sites  []analysis.Site
	// opaqueGuards lead to output that could be a CRD.
	opaqueGuards []*analysis.Guard
	// makesOthers is set where it makes objects that are not CRDs, and opaque where it might.
	makesOthers, opaque bool
	// hasWebhook is set where its text has a conversion webhook.
	hasWebhook bool
}

// DataFile is a file with CRDs that templates read through .Files.
type DataFile struct {
	Ref
	// ReadBy is a template that needs the content in the parent, and ListedBy one that needs only
	// the name. Both may be empty.
	ReadBy, ListedBy string
}

// Known is one origin of a CRD.
type Known struct {
	Name     string
	Instance *Instance
	File     string
	// Gates are the paths of the values that decide whether it is delivered.
	Gates []string
	// Object is nil if no values are known to render it.
	Object *manifest.Object
}
