package splitter

import (
	"cmp"
	"errors"
	"regexp"

	"github.com/crdsplit/crdsplit/packager/internal/render"
	"github.com/crdsplit/crdsplit/packager/internal/split"
	"github.com/crdsplit/crdsplit/packager/internal/worker"
)

// SplitOptions shape a split. The zero value is ready to use.
type SplitOptions struct {
	// CRDsName is the companion's name. Default: the chart's name and "-crds",
	// or "-split-crds" where upstream already uses that name.
	CRDsName string
	// Repository is where the pair will be published, as oci://HOST/PATH or https://HOST/PATH.
	// The parent's dependency and the companion's README name it. Default: none.
	Repository string
	// CRDValues are upstream values that choose and shape the companion's own
	// set of CRDs. They are written into the companion. Default: none, or the
	// values that turn the CRDs on where upstream ships them all turned off.
	CRDValues Values
	// Values are the user's values for the chart. They feed the proof and never
	// enter a chart.
	Values Values
	// KubeVersion is the Kubernetes version that templates see. Default: 1.34.0.
	KubeVersion string
	// APIVersions are added to the API versions that templates see.
	APIVersions []string
	// StripDescriptions removes the descriptions from the CRDs' schemas.
	StripDescriptions bool
	// ReleaseName and Namespace are those of the release for which CRDs returns them. They show in
	// the names of webhooks, and never shape a split. Default: release-name and release-namespace.
	ReleaseName, Namespace string
	// Workers render the chart in a process that is capped, and killed if the chart runs away.
	// Default: this process, which a hostile chart can then bring down.
	Workers *worker.Pool `cbor:"-"`
}

// publicAddress matches an address that can go into a chart: one with no login and no query.
var publicAddress = regexp.MustCompile(`^(oci|https?)://[^@?#\s]+$`)

// Check finds the options that are wrong for any chart. Split calls it.
func (o SplitOptions) Check() error {
	if o.Repository != "" && !publicAddress.MatchString(o.Repository) {
		return errors.New("the repository that the parent names must be oci://HOST/PATH or https://HOST/PATH, " +
			"without a login")
	}
	if _, err := render.NewEngine(o.cluster()); err != nil {
		return err
	}
	if o.CRDsName == "" {
		return nil
	}
	return split.CheckName(o.CRDsName)
}

func (o SplitOptions) cluster() render.Cluster {
	return render.Cluster{KubeVersion: o.KubeVersion, APIVersions: o.APIVersions}
}

// release is the release that the options name, or else the probe.
func (o SplitOptions) release() render.Installation {
	release := render.Probe
	release.Name = cmp.Or(o.ReleaseName, release.Name)
	release.Namespace = cmp.Or(o.Namespace, release.Namespace)
	return release
}
