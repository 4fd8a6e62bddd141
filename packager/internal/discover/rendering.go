package discover

import (
	"context"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// OtherRelease differs from render.Probe in everything, so a render for each shows what depends
// on the release or is random.
var OtherRelease = render.Installation{Name: "other", Namespace: "elsewhere", Service: "Other", Seed: 1}

// Rendering is a render of a chart, and the objects in it.
type Rendering struct {
	*render.Outputs
	Objects []render.Object
}

// Render renders a chart and reads its objects to the given depth.
func Render(
	ctx context.Context, engine *render.Engine, chart *chartfile.Chart, request render.Request, depth manifest.Depth,
) (Rendering, error) {
	result, err := engine.Render(ctx, chart, request)
	if err != nil {
		return Rendering{}, err
	}
	objects, err := engine.Objects(result, depth)
	return Rendering{result, objects}, err
}

// Names returns the names of the CRDs among objects.
func Names(objects []render.Object) map[string]bool {
	names := map[string]bool{}
	for _, crd := range render.CRDs(objects) {
		names[crd.Name()] = true
	}
	return names
}

// refOf returns the file that an output came from.
func refOf(output *render.Output) Ref { return Ref{Chart: output.Chart, File: output.File} }
