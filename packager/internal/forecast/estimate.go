package forecast

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
	"github.com/crdsplit/crdsplit/packager/internal/discover"
)

// Tolerance is the share by which an estimate may differ from Size.
const Tolerance = 0.04

// Estimate is Size within Tolerance, and over ten times as fast. It compresses the parts of the
// record lightly and each by itself, so that modes, versions and archives share that work.
func Estimate(c *chartfile.Chart, rendering discover.Rendering) int {
	rest := newRecord(c, rendering)
	schema := &chart.File{Name: "schema", Data: rest.Chart.Schema}
	files := slices.Concat(rest.Chart.Templates, rest.Chart.Files, []*chart.File{schema})
	rest.Chart.Templates = nil
	rest.Chart.Files = nil
	rest.Chart.Schema = nil

	size := compressedJSON(rest) + compressedFiles(files) + compressedHard(manifestOf(rendering))
	return base64.StdEncoding.EncodedLen(size)
}

// groupSize is how much of a chart's files is compressed together. It is several times the distance
// that gzip looks back, so that little is lost at the edges.
const groupSize = 128 << 10

// groupSizes holds the compressed size of groups of files, by their digest.
var groupSizes = cache.New[[sha256.Size]byte, int](1 << 20)

func compressedFiles(files []*chart.File) int {
	total := 0
	for len(files) > 0 {
		digest := sha256.New()
		count := 0
		for size := 0; size < groupSize && count < len(files); count++ {
			digest.Write([]byte(files[count].Name))
			digest.Write(files[count].Data)
			size += len(files[count].Data)
		}
		key := [sha256.Size]byte(digest.Sum(nil))
		size, known := groupSizes.Get(key)
		if !known {
			size = compressedJSON(files[:count])
			groupSizes.Put(key, size, len(key))
		}
		total += size
		files = files[count:]
	}
	return total
}

func compressedJSON(value any) int {
	data, _ := json.Marshal(value) // What was read from YAML can be encoded.
	return compressedHard(data)
}

// gainPerFold says how much smaller than an archive's level gzip's best level makes text, for each
// factor of e by which the text shrinks. It was fitted to the Secrets of 54 public charts.
const gainPerFold = 0.035

// compressedHard estimates the size of data at gzip's best level.
func compressedHard(data []byte) int {
	light := float64(chartfile.CompressedSize(data))
	folds := math.Log(max(1, float64(len(data))/light))
	return int(light / (1 + gainPerFold*folds))
}
