//go:build e2e

package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type secretForecast struct {
	Mode  string
	Bytes int
	Fits  bool
}

// TestSecretForecast installs a chart in each mode, and compares the release Secret with what inspect said.
func TestSecretForecast(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(_ *testing.T, sh *shell) {
		st := newStage(sh, false)
		s := st.publishFolder(st.wordyChart(60_000))
		for _, forecast := range s.forecasts() {
			s.checkForecast(forecast)
		}
	})
}

// TestLargestCompanions installs the real companions that come nearest to the limit.
func TestLargestCompanions(t *testing.T) {
	charts := []upstream{
		prometheus,
		{name: "gateway-helm", version: "v1.9.0", real: true},
		{name: "kyverno", version: "3.9.0", real: true},
		{name: "rook-ceph", version: "v1.20.6", real: true},
		{name: "external-secrets", version: "2.9.0", real: true},
	}
	eachChart(t, charts, func(t *testing.T, s *subject) {
		forecast := s.forecast("companion")
		if !forecast.Fits {
			t.Fatalf("the companion's Secret would have %d bytes", forecast.Bytes)
		}
		s.checkForecast(forecast)
	})
}

// TestCompanionPastTheLimit checks both the warning and its remedy.
func TestCompanionPastTheLimit(t *testing.T) {
	t.Parallel()
	eachHelm(t, func(t *testing.T, sh *shell) {
		st := newStage(sh, false)
		chart, dir := st.wordyChart(1_500_000)
		s := st.publishFolder(chart, dir)
		if forecast := s.forecast("companion"); forecast.Fits {
			t.Errorf("inspect says that %d bytes fit", forecast.Bytes)
		}
		s.refused("Too long", "install app-crds "+s.companion)
		s.must("install app-crds " + st.publishFolder(chart, dir, "--strip-descriptions").companion)
	})
}

func (s *subject) forecasts() []secretForecast {
	s.t.Helper()
	var report struct{ ReleaseSecret []secretForecast }
	s.decode(&report, "crdsplit", "inspect", s.original, "-o", "json")
	if len(report.ReleaseSecret) == 0 {
		s.t.Fatal("inspect made no forecast")
	}
	return report.ReleaseSecret
}

func (s *subject) forecast(mode string) secretForecast {
	s.t.Helper()
	all := s.forecasts()
	i := slices.IndexFunc(all, func(f secretForecast) bool { return f.Mode == mode })
	if i < 0 {
		s.t.Fatalf("inspect made no forecast for %s", mode)
	}
	return all[i]
}

func (s *subject) checkForecast(forecast secretForecast) {
	s.t.Helper()
	chart, known := map[string]string{
		"upstream":            s.original,
		"parent":              s.parent,
		"parent-off":          s.parent + " --set=" + s.crds("enabled=false"),
		"parent-install-once": s.parent + " --set=" + s.crds("installOnce=true"),
		"parent-templates":    s.parent + " --set=" + s.crds("installOnce=false"),
		"companion":           s.companion,
	}[forecast.Mode]
	if !known {
		s.t.Fatalf("unknown mode %q", forecast.Mode)
	}
	s.must("install "+forecast.Mode+" "+chart, s.takeOwnership()...)

	var secret struct{ Data struct{ Release []byte } }
	s.cluster.get(
		s.t,
		fmt.Sprintf("/api/v1/namespaces/%s/secrets/sh.helm.release.v1.%s.v1", s.namespace, forecast.Mode),
		&secret,
	)
	size := len(secret.Data.Release)
	off := float64(forecast.Bytes)/float64(size) - 1
	s.t.Logf("%s: forecast %d bytes, real %d (%+.1f%%)", forecast.Mode, forecast.Bytes, size, 100*off)
	if math.Abs(off) > 0.05 {
		s.t.Errorf("the forecast for %s is off by more than 5%%", forecast.Mode)
	}
}

// wordyChart writes a chart whose templated CRDs have about size bytes of descriptions that hardly compress.
func (st *stage) wordyChart(size int) (chart upstream, dir string) {
	const crds = 10
	random := rand.New(rand.NewPCG(1, 1))
	words := func(n int) string {
		var b strings.Builder
		for b.Len() < n {
			fmt.Fprintf(&b, "w%s ", strconv.FormatUint(random.Uint64(), 36))
		}
		return b.String()
	}
	st.write("wordy/Chart.yaml", "apiVersion: v2\nname: wordy\nversion: 1.0.0\n")
	st.write("wordy/README.md", words(20_000))
	for i := range crds {
		st.write(fmt.Sprintf("wordy/templates/crd-%d.yaml", i), fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: essay%[1]ds.wordy.%[2]s
spec:
  group: wordy.%[2]s
  scope: Namespaced
  names: {kind: Essay%[1]d, plural: essay%[1]ds}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: %[3]s
`, i, st.domain, words(size/crds)))
	}
	return upstream{name: "wordy", version: "1.0.0", templated: true}, "wordy"
}
