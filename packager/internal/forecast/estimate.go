package forecast

import (
	"encoding/base64"
	"encoding/json"
	"hash/maphash"
	"math"
	"slices"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// Tolerance is the share by which an estimate may differ from Size.
const Tolerance = 0.04

// Estimate is Size within Tolerance, and about ten times as fast. It compresses the record lightly,
// in batches whose sizes it remembers, so that the modes and versions of a chart share that work.
func Estimate(c *chartfile.Chart, rendering discover.Rendering) int {
	var e estimator
	rest := newRecord(c, rendering)
	for _, file := range slices.Concat(rest.Chart.Templates, rest.Chart.Files) {
		e.addJSON(file)
	}
	rest.Chart.Templates = nil
	rest.Chart.Files = nil
	e.addJSON(rest)
	e.flush()
	for source, text := range manifestOf(rendering) {
		e.add(source, text)
	}
	e.flush()
	return base64.StdEncoding.EncodedLen(int(e.size))
}

const (
	batchSize = 128 << 10
	// lookBack is how far gzip refers back.
	lookBack = 32 << 10
	// gainPerFold says how much smaller gzip's best level makes text than the light level does, for
	// each factor of e by which the text shrinks. It was fitted to the Secrets of public charts.
	gainPerFold = 0.035
)

// batchSizes holds the estimate for each batch by its hash. A collision could only blur an estimate.
var (
	batchSizes = cache.New[uint64, float64](1 << 20)
	hashSeed   = maphash.MakeSeed()
)

// estimator adds up the compressed size of a text that it is given in parts.
type estimator struct {
	size float64
	// window is the end of the previous batch, which is context bytes long, and then the current batch.
	window  []byte
	context int
}

func (e *estimator) addJSON(value any) {
	data, _ := json.Marshal(value) // What was read from YAML can be encoded.
	e.add(string(data))
}

// add ends a batch only after all of its texts, so that a change in one file or object moves few batches.
func (e *estimator) add(texts ...string) {
	for _, text := range texts {
		e.window = append(e.window, text...)
	}
	if len(e.window)-e.context >= batchSize {
		e.flush()
	}
}

func (e *estimator) flush() {
	if len(e.window) == e.context {
		return
	}
	hash := maphash.Bytes(hashSeed, e.window)
	size, known := batchSizes.Get(hash)
	if !known {
		size = compressedSize(e.window[:e.context], e.window[e.context:])
		batchSizes.Put(hash, size, 0)
	}
	e.size += size
	e.context = min(len(e.window), lookBack)
	e.window = slices.Delete(e.window, 0, len(e.window)-e.context)
}

var compressors = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, 5) // It fails only for an unknown level.
	return w
}}

// compressedSize estimates what batch takes at gzip's best level, where it follows context.
func compressedSize(context, batch []byte) float64 {
	var light counter
	compressor := compressors.Get().(*flate.Writer)
	defer compressors.Put(compressor)
	compressor.ResetDict(&light, context)
	_, _ = compressor.Write(batch) // A counter takes every write.
	_ = compressor.Close()
	folds := math.Log(max(1, float64(len(batch))/float64(light)))
	return float64(light) / (1 + gainPerFold*folds)
}
