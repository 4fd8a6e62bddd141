package render

import (
	"maps"
	"slices"
	"sync"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v3/pkg/chartutil"
)

// Merge returns base with over laid on top, as with two values files. It changes neither.
func Merge(base, over map[string]any) map[string]any {
	merged := map[string]any{}
	maps.Copy(merged, CopyValues(over))
	return chartutil.MergeTables(merged, CopyValues(base))
}

// CopyValues copies the maps and lists in values.
func CopyValues(values map[string]any) map[string]any {
	copied := maps.Clone(values)
	for key, value := range values {
		switch value.(type) {
		case nil, string, bool, float64:
		default:
			copied[key] = deepCopy(value)
		}
	}
	return copied
}

var sprigDeepCopy = sync.OnceValue(func() func(any) any { return sprig.GenericFuncMap()["deepCopy"].(func(any) any) })

// deepCopy is Sprig's function of that name, without reflection for the types that YAML decodes to.
func deepCopy(value any) any {
	switch v := value.(type) {
	case nil, string, bool, float64, int, int64:
		return value
	case map[string]any:
		return CopyValues(v)
	case files, *capabilities, helm3About:
		return value // No function can change these, and Sprig would copy each file byte by byte.
	case chartutil.Values:
		return chartutil.Values(CopyValues(v))
	case []any:
		copied := slices.Clone(v)
		for i, item := range v {
			copied[i] = deepCopy(item)
		}
		return copied
	}
	return sprigDeepCopy()(value)
}
