package packager

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/compat"
	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/splitter"
)

// DefaultKubeVersion is the Kubernetes version that templates see unless an option names another.
const DefaultKubeVersion = render.DefaultKubeVersion

type (
	// SplitOptions shape a split. The zero value is ready to use.
	SplitOptions = splitter.SplitOptions
	// Values are Helm values.
	Values = splitter.Values
	// Pair is the proved result of a split: the parent, the companion, their CRDs and the notices.
	Pair = splitter.Pair
	// Archive is a packed chart and its metadata.
	Archive = splitter.Archive
	// CRD describes one CustomResourceDefinition of a chart.
	CRD = splitter.CRD
	// Delivery is the way that a CRD reaches the cluster.
	Delivery = splitter.Delivery
	// Notice is something about a chart that needs the user's attention.
	Notice = splitter.Notice
	// NoticeKind tells a program what a Notice is about.
	NoticeKind = splitter.NoticeKind
)

// The ways that a chart delivers a CRD.
const (
	FromCRDsFolder = splitter.FromCRDsFolder
	FromTemplate   = splitter.FromTemplate
	FromHook       = splitter.FromHook
)

// The kinds of notice.
const (
	NoticeRenamed   = splitter.NoticeRenamed
	NoticeElsewhere = splitter.NoticeElsewhere
	NoticeTurnedOn  = splitter.NoticeTurnedOn
	NoticeEmpty     = splitter.NoticeEmpty
	NoticeConflict  = splitter.NoticeConflict
	NoticeTied      = splitter.NoticeTied
	NoticeKept      = splitter.NoticeKept
	NoticeJob       = splitter.NoticeJob
	NoticeResources = splitter.NoticeResources
	NoticeSecret    = splitter.NoticeSecret
	NoticeLink      = splitter.NoticeLink
	NoticeSwitch    = splitter.NoticeSwitch
	NoticeWebhook   = splitter.NoticeWebhook
	NoticeSchema    = splitter.NoticeSchema
)

// Split moves the CRDs of a chart archive into a companion chart, and proves the result. It is safe
// for concurrent use. The same archive and options always give the same bytes.
func Split(ctx context.Context, archive []byte, opts SplitOptions) (*Pair, error) {
	return splitter.Split(ctx, archive, opts)
}

// Shared builds and proves a standalone chart of an upstream chart's CRDs in
// the given API groups. It has upstream's version.
func Shared(ctx context.Context, archive []byte, name string, groups []string, opts SplitOptions) (*Archive, error) {
	return splitter.Shared(ctx, archive, name, groups, opts)
}

// CRDs returns the CRDs that the companion of a chart installs, each once, by
// name. The chart may be upstream's, a parent or a companion.
func CRDs(ctx context.Context, archive []byte, opts SplitOptions) ([]CRD, error) {
	return splitter.CRDs(ctx, archive, opts)
}

// LinkNotices names the links that lead out of the folder that a chart was packed from.
func LinkNotices(links []string) []Notice { return splitter.LinkNotices(links) }

// Documents returns the text of each CRD by name, for [compat.Compare].
func Documents(crds []CRD) compat.Set { return splitter.Documents(crds) }

// ReadValues merges values files and key=value expressions as Helm does: later
// files win over earlier ones, and expressions over files.
func ReadValues(files, sets []string) (Values, error) { return splitter.ReadValues(files, sets) }
