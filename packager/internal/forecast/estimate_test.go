package forecast

import (
	"math/rand/v2"
	"testing"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

func TestAnEstimateDoesNotDependOnEarlierCharts(t *testing.T) {
	randomFile := func(seed byte) *chart.File {
		data := make([]byte, batchSize)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
		return &chart.File{Name: "a", Data: data}
	}
	first, unrelated := randomFile(1), randomFile(2)
	// It repeats the end of the first file, at an offset that base64 encodes alike.
	last := &chart.File{Name: "b", Data: first.Data[3*40000:]}

	want := filesSize([]*chart.File{unrelated, last})
	batchSizes = cache.New[cache.Key, float64](1 << 20)
	filesSize([]*chart.File{first, last})
	if got := filesSize([]*chart.File{unrelated, last}); got != want {
		t.Errorf("got %.0f after another chart, and %.0f before", got, want)
	}
}
