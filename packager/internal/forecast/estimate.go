package forecast

import (
	"encoding/base64"
	"math"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// Tolerance is the share by which an estimate may differ from Size.
const Tolerance = 0.04

// Estimate is Size within Tolerance, and about ten times as fast. It compresses the record lightly,
// in batches whose sizes it remembers, so that the modes and versions of a chart share that work.
func Estimate(c *chartfile.Chart, rendering discover.Rendering) int {
	e := estimator{version: c.Helm.Metadata.Version, window: make([]byte, 0, 2*batchSize+lookBack)}
	rest := newRecord(c, rendering)
	e.size = filesSize(slices.Concat(rest.Chart.Templates, rest.Chart.Files))
	rest.Chart.Templates = nil
	rest.Chart.Files = nil
	e.add(render.JSON(rest))
	e.flush()
	for source, text := range manifestOf(rendering) {
		if len(text) < batchSize {
			e.add(source, text)
			continue
		}
		e.add(source)
		e.size += atBestLevel(len(text), chartfile.CompressedSize(text))
	}
	e.flush()
	return base64.StdEncoding.EncodedLen(int(e.size))
}

const (
	batchSize = 128 << 10
	// lookBack is how far gzip refers back.
	lookBack = 32 << 10
	// filesBack is how many files usually fill that.
	filesBack = 8
	// gainPerFold says how much smaller gzip's best level makes text than the light level does, for
	// each factor of e by which the text shrinks. It was fitted to the Secrets of public charts.
	gainPerFold = 0.035
)

// batchSizes holds the estimate for each batch.
var batchSizes = cache.New[cache.Key, float64](1 << 20)

// filesSize estimates what the files take. It encodes only the batches that it has not seen.
func filesSize(files []*chart.File) float64 {
	var size float64
	var previous []*chart.File
	var previousKey cache.Key
	for len(files) > 0 {
		var key cache.Key
		count, bytes := 0, 0
		for ; count < len(files) && bytes < batchSize; count++ {
			key = key.Then(cache.KeyOf(files[count].Name)).Then(cache.KeyOfBytes(files[count].Data))
			bytes += len(files[count].Data)
		}
		batch := files[:count]
		// A batch compresses better where it repeats the one before it.
		estimate, _ := batchSizes.Remember(previousKey.Then(key), 0, func() (float64, error) {
			return compressedSize([]byte(render.JSON(previous)), []byte(render.JSON(batch))), nil
		})
		size += estimate
		previous = batch[max(0, count-filesBack):]
		previousKey = key
		files = files[count:]
	}
	return size
}

// estimator adds up the compressed size of a text that it is given in parts.
type estimator struct {
	size float64
	// version is the chart's. It stands in most objects and hardly changes their size, so it is
	// replaced, and the next version then has the same batches.
	version string
	// window is the end of the previous batch, which is context bytes long, and then the current batch.
	window  []byte
	context int
}

// add ends a batch only after all of its texts, so that a change in one file or object moves few batches.
func (e *estimator) add(texts ...string) {
	for _, text := range texts {
		e.window = append(e.window, strings.ReplaceAll(text, e.version, "0.0.0")...)
	}
	if len(e.window)-e.context >= batchSize {
		e.flush()
	}
}

func (e *estimator) flush() {
	if len(e.window) == e.context {
		return
	}
	key := cache.KeyOfBytes(e.window).Then(cache.KeyOf(e.context))
	size, _ := batchSizes.Remember(key, 0, func() (float64, error) {
		return compressedSize(e.window[:e.context], e.window[e.context:]), nil
	})
	e.size += size
	e.context = min(len(e.window), lookBack)
	e.window = slices.Delete(e.window, 0, len(e.window)-e.context)
}

// compressedSize estimates what batch takes at gzip's best level, where it follows context.
func compressedSize(context, batch []byte) float64 {
	var light counter
	_ = chartfile.Deflate(&light, context, batch) // A counter takes every write.
	return atBestLevel(len(batch), int(light))
}

// atBestLevel estimates what a text takes at gzip's best level, from its size and what the light level makes of it.
func atBestLevel(plain, light int) float64 {
	folds := math.Log(max(1, float64(plain)/float64(light)))
	return float64(light) / (1 + gainPerFold*folds)
}
