package splitter

import (
	"fmt"
	"os"

	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/strvals"
)

// Values are Helm values.
type Values = map[string]any

// ReadValues merges values files and --set expressions as Helm does: later
// files win over earlier ones, and expressions over files.
func ReadValues(files, sets []string) (Values, error) {
	values := Values{}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, fmt.Errorf("values file: %w; check the path", err)
		}
		read, err := chartutil.ReadValues(data)
		if err != nil {
			return nil, fmt.Errorf("values file %s: %w; it must be a YAML mapping", file, err)
		}
		values = chartutil.MergeTables(read, values)
	}
	for _, set := range sets {
		if err := strvals.ParseInto(set, values); err != nil {
			return nil, fmt.Errorf("%w; write it as key=value", err)
		}
	}
	return values, nil
}
