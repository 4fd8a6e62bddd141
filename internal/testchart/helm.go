package testchart

import (
	"bytes"

	loader3 "helm.sh/helm/v3/pkg/chart/loader"
	util3 "helm.sh/helm/v3/pkg/chartutil"
	engine3 "helm.sh/helm/v3/pkg/engine"
	common4 "helm.sh/helm/v4/pkg/chart/common"
	values4 "helm.sh/helm/v4/pkg/chart/common/util"
	loader4 "helm.sh/helm/v4/pkg/chart/v2/loader"
	util4 "helm.sh/helm/v4/pkg/chart/v2/util"
	engine4 "helm.sh/helm/v4/pkg/engine"
)

// This file renders with Helm's own loaders and engines. It shares no code with
// crdsplit's proof, so each can catch the other's faults.

// Renderer renders an archive as the first install of a release in the namespace "ns".
type Renderer func(archive []byte, release string, values map[string]any) (*Rendered, error)

// Helms holds a Renderer for each major version of Helm.
var Helms = map[string]Renderer{"helm3": Helm, "helm4": Helm4}

// Helm is the Renderer of Helm 3.
func Helm(archive []byte, release string, values map[string]any) (*Rendered, error) {
	chart, err := loader3.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	if err := util3.ProcessDependenciesWithMerge(chart, values); err != nil {
		return nil, err
	}
	capabilities := util3.DefaultCapabilities.Copy()
	capabilities.KubeVersion = util3.KubeVersion{Version: "v1.34.0", Major: "1", Minor: "34"}
	options := util3.ReleaseOptions{Name: release, Namespace: "ns", Revision: 1, IsInstall: true}
	top, err := util3.ToRenderValues(chart, values, options, capabilities)
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{}
	for _, crd := range chart.CRDObjects() {
		rendered.Folder = append(rendered.Folder, string(crd.File.Data))
	}
	rendered.Templates, err = engine3.Render(chart, top)
	return rendered, err
}

// Helm4 is the Renderer of Helm 4.
func Helm4(archive []byte, release string, values map[string]any) (*Rendered, error) {
	chart, err := loader4.LoadArchive(bytes.NewReader(archive))
	if err != nil {
		return nil, err
	}
	if err := util4.ProcessDependencies(chart, values); err != nil {
		return nil, err
	}
	capabilities := common4.DefaultCapabilities.Copy()
	capabilities.KubeVersion = common4.KubeVersion{Version: "v1.34.0", Major: "1", Minor: "34"}
	options := common4.ReleaseOptions{Name: release, Namespace: "ns", Revision: 1, IsInstall: true}
	top, err := values4.ToRenderValues(chart, values, options, capabilities)
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{}
	for _, crd := range chart.CRDObjects() {
		rendered.Folder = append(rendered.Folder, string(crd.File.Data))
	}
	rendered.Templates, err = engine4.Render(chart, top)
	return rendered, err
}
