// Package release reads what Helm, Flux and Argo CD have deployed in a cluster, and which CRDs came with it.
//
// A release is one deployment of a chart. Helm stores each of its revisions in a Secret or a ConfigMap,
// and runs a rollback or an uninstall from that stored manifest, not from a chart. Flux does the same
// through Helm's library. An Application of Argo CD counts as a release that has no revisions.
package release

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/crdsplit/crdsplit/internal/format"
)

// Tool is what deploys a release.
type Tool string

// The tools that deploy releases.
const (
	Helm   Tool = "Helm"
	Flux   Tool = "Flux"
	ArgoCD Tool = "Argo CD"
)

// Release is one deployment of a chart.
type Release struct {
	// Namespace is where the revisions are stored, or where an Application deploys to.
	Namespace, Name string
	Tool            Tool
	// Driver says where Helm stores the revisions.
	Driver Driver
	// Revisions is in order, oldest first. It is empty under Argo CD.
	Revisions []*Revision
	// CRDs names, in order, the CRDs of the cluster that are known to have come with the release at any
	// time, or with its companion. Only [Survey] sets it. [Inventory.Possible] names those in doubt.
	CRDs []string
	// Declaration is the HelmRelease of Flux or the Application of Argo CD, if it is in this cluster.
	Declaration *unstructured.Unstructured
	// Unreadable is set if a stored revision could not be decoded, and so is missing from Revisions.
	Unreadable error

	// isChartKnown is set if CRDs includes those of the subcharts.
	isChartKnown bool
}

// String is like "web/shop".
func (r *Release) String() string { return r.Namespace + "/" + r.Name }

// Latest returns the revision that an uninstall would run from, or nil if there are no revisions.
func (r *Release) Latest() *Revision {
	if len(r.Revisions) == 0 {
		return nil
	}
	return r.Revisions[len(r.Revisions)-1]
}

// Current returns the newest revision that was deployed in full, or else the latest.
func (r *Release) Current() *Revision {
	for _, revision := range slices.Backward(r.Revisions) {
		if revision.Status.Complete() {
			return revision
		}
	}
	return r.Latest()
}

// WasEditedSinceLatest reports whether crdsplit has changed a revision since Helm began the latest one.
func (r *Release) WasEditedSinceLatest() bool {
	return slices.ContainsFunc(r.Revisions, func(revision *Revision) bool {
		return !revision.edited.Before(r.Latest().stored)
	})
}

// Target returns the namespace that the release deploys to.
func (r *Release) Target() string {
	if latest := r.Latest(); latest != nil && latest.Namespace != "" {
		return latest.Namespace
	}
	return r.Namespace
}

// Status is how far Helm got with a revision.
type Status string

// The states of a revision that is not pending.
const (
	Deployed    Status = "deployed"
	Superseded  Status = "superseded"
	Failed      Status = "failed"
	Uninstalled Status = "uninstalled"
)

// Uninstalling is the state of a release that Helm is uninstalling, or has failed to uninstall.
const Uninstalling Status = "uninstalling"

// Complete reports whether the revision was deployed in full.
func (s Status) Complete() bool { return s == Deployed || s == Superseded }

// Pending reports whether Helm is at work on the revision, or was killed while it was.
func (s Status) Pending() bool {
	return slices.Contains([]Status{"pending-install", "pending-upgrade", "pending-rollback", Uninstalling}, s)
}

// Revision is one stored state of a release.
type Revision struct {
	Number int
	Status Status
	Chart  ChartMetadata
	// Values are those that the user gave, without the chart's defaults.
	Values map[string]any
	// Namespace is where the revision's objects go. Only Flux stores revisions anywhere else.
	Namespace string
	// CRDs lists those of the manifest, of the hooks, and of the chart's own crds/ folder. Helm stores
	// no subcharts, so the crds/ folders of those are missing.
	CRDs []CRD

	// object and resourceVersion identify the Secret or ConfigMap as it was read.
	object, resourceVersion string
	// installed is when the release's first revision was stored.
	installed time.Time
	// stored is when Helm first stored the revision, and edited is when crdsplit last changed it, if ever.
	stored, edited time.Time
	// carriedGroups are the API groups, with dashes for dots, that a split chart delivered from crds/.
	carriedGroups []string
	// fromFlux is set if the manifest has the labels that Flux adds to what it renders.
	fromFlux bool
}

// Copy returns the revision's copy of the named CRD, or nil. One in the manifest goes before any other.
func (r *Revision) Copy(name string) *CRD {
	at := slices.IndexFunc(r.CRDs, func(crd CRD) bool { return crd.Name == name })
	if at < 0 {
		return nil
	}
	return &r.CRDs[at]
}

// Templates reports whether the named CRD is in the revision's manifest.
func (r *Revision) Templates(name string) bool {
	crd := r.Copy(name)
	return crd != nil && crd.Place == InManifest
}

// ChartMetadata is the part of a Chart.yaml that tells which chart a revision is of.
type ChartMetadata struct {
	Name         string            `json:"name"`
	Version      string            `json:"version"`
	Annotations  map[string]string `json:"annotations"`
	Dependencies []Dependency      `json:"dependencies"`
}

// Dependency is a subchart that a chart declares.
type Dependency struct {
	Name  string `json:"name"`
	Alias string `json:"alias"`
}

// CompanionOf returns the name of the parent if the chart is a companion, and "" otherwise.
func (c ChartMetadata) CompanionOf() string { return c.Annotations[format.ParentAnnotation] }

// Place is the part of a chart by which a CRD is delivered.
type Place string

// The places of a CRD.
const (
	InManifest Place = "manifest"
	InHook     Place = "hook"
	InFolder   Place = "crds/"
)

// CRD is a revision's copy of a CRD.
type CRD struct {
	Name  string
	Place Place
	// DeletedBy is a step in which Helm would delete the CRD because of this copy, or "" if there is none.
	DeletedBy Step
	// Bare is set if the copy is in the manifest and lacks the keep policy, even if a List around it has that.
	// A rollback to it can strip the policy from the live CRD.
	Bare bool
	// Document is the copy as JSON.
	Document []byte
}

// Deletable reports whether Helm would delete the CRD in some step that runs from this copy.
func (c CRD) Deletable() bool { return c.DeletedBy != "" }

// NameRevisions is like "revision 1" or "revisions 1, 2, 5".
func NameRevisions(numbers []int) string {
	words := make([]string, len(numbers))
	for i, number := range numbers {
		words[i] = strconv.Itoa(number)
	}
	if len(numbers) == 1 {
		return "revision " + words[0]
	}
	return "revisions " + strings.Join(words, ", ")
}
