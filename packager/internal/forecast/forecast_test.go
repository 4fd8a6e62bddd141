package forecast_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/forecast"
	"github.com/crdsplit/crdsplit/packager/internal/manifest"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// TestEstimateIsCloseToSize uses the example charts, and those in the folder named by CORPUS.
func TestEstimateIsCloseToSize(t *testing.T) {
	folders, _ := filepath.Glob("../../../charts/*-operator")
	if len(folders) == 0 {
		t.Fatal("the example charts are missing")
	}
	for _, folder := range folders {
		checkEstimate(t, folder, chartfile.PackDir)
	}
	archives, _ := filepath.Glob(filepath.Join(os.Getenv("CORPUS"), "*.tgz"))
	for _, archive := range archives {
		checkEstimate(t, archive, os.ReadFile)
	}
}

func checkEstimate(t *testing.T, path string, read func(string) ([]byte, error)) {
	t.Helper()
	archive, err := read(path)
	if err != nil {
		t.Fatal(err)
	}
	chart, err := chartfile.Load(archive)
	if err != nil {
		t.Fatal(err)
	}
	engine, err := render.NewEngine(render.Cluster{})
	if err != nil {
		t.Fatal(err)
	}
	rendering, err := discover.Render(t.Context(), engine, chart, render.Request{Release: render.Probe}, manifest.Heads)
	if err != nil {
		t.Fatal(err)
	}
	size, estimate := float64(forecast.Size(chart, rendering)), float64(forecast.Estimate(chart, rendering))
	t.Logf("%s: %.0f bytes, estimate %+.1f%%", filepath.Base(path), size, 100*(estimate/size-1))
	// The fit is for real charts, and a tiny one may be off by a few hundred bytes more.
	const fixedError = 512
	if math.Abs(estimate-size) > size*forecast.Tolerance+fixedError {
		t.Errorf("%s: the estimate is %.0f bytes, the size %.0f", path, estimate, size)
	}
}
