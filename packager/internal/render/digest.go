package render

import (
	"hash/maphash"
	"math/bits"
	"reflect"

	"helm.sh/helm/v3/pkg/chartutil"

	"github.com/crdsplit/crdsplit/packager/internal/cache"
)

// digest stands for a value, or for the parts of it that a program reads. Its seed is new in each
// process, so no chart can aim at a collision.
type digest uint64

var (
	digestSeed = maphash.MakeSeed()
	mixSeed    = digestOf("mix")
)

func digestOf[T comparable](value T) digest { return digest(maphash.Comparable(digestSeed, value)) }

// then returns the digest of d followed by next.
func (d digest) then(next digest) digest {
	high, low := bits.Mul64(uint64(d^mixSeed), uint64(next^mixSeed<<1)|1)
	return digest(high^low) + next
}

// These digests tell values of different shapes apart.
var (
	absentDigest = digestOf("absent")
	nullDigest   = digestOf("null")
	tableDigest  = digestOf("table")
	valuesDigest = digestOf("values")
	listDigest   = digestOf("list")
	stringDigest = digestOf("string")
)

// A template can build a value that holds itself, or one value many times over. A walk gives up on
// those at these bounds, and the template then runs in every render.
const (
	maxWalkDepth = 64
	maxWalkSteps = 1 << 17
)

// walk bounds a walk through values.
type walk struct {
	depth, steps int
	gaveUp       bool
}

// enter tells whether the walk may go one level down. If so, leave must follow.
func (w *walk) enter() bool {
	w.steps++
	w.gaveUp = w.gaveUp || w.depth >= maxWalkDepth || w.steps > maxWalkSteps
	if !w.gaveUp {
		w.depth++
	}
	return !w.gaveUp
}

func (w *walk) leave() { w.depth-- }

// digester computes digests. They mean nothing once it has given up.
type digester struct{ walk }

// tableOf returns the map in which a program finds the fields that it reads, unless one of them is a method.
func tableOf(value any, r *reads) (map[string]any, bool) {
	switch v := value.(type) {
	case map[string]any:
		return v, true
	case chartutil.Values:
		for _, field := range r.fields {
			if valuesMethods[field.key] {
				return nil, false
			}
		}
		return v, true
	}
	return nil, false
}

var valuesMethods = func() map[string]bool {
	names := map[string]bool{}
	for method := range reflect.TypeFor[chartutil.Values]().Methods() {
		names[method.Name] = true
	}
	return names
}()

// parts returns the digest of what r says is read of a value.
func (d *digester) parts(value any, r *reads) digest {
	table, isTable := tableOf(value, r)
	if r.whole || !isTable && (r.held || len(r.fields) == 0) {
		return d.whole(value)
	}
	if !isTable {
		return d.structParts(value, r)
	}
	sum := tableDigest
	if r.held && len(table) == 0 {
		sum = absentDigest
	}
	for _, field := range r.fields {
		// Helm 4 drops most of the nulls that Helm 3 keeps, and that alone must not make a template run again.
		if below, present := table[field.key]; below != nil || present && field.asked {
			sum = sum.then(d.parts(below, field))
		} else {
			sum = sum.then(absentDigest)
		}
	}
	return sum
}

// structParts gives the fields of a struct the digest that a map of them has, so that .Chart.Name
// is the same under both Helms.
func (d *digester) structParts(value any, r *reads) digest {
	fields := reflect.Indirect(reflect.ValueOf(value))
	if fields.Kind() != reflect.Struct {
		return d.whole(value)
	}
	sum := tableDigest
	for _, field := range r.fields {
		below := fields.FieldByName(field.key)
		if !below.IsValid() || !below.CanInterface() {
			return d.whole(value)
		}
		sum = sum.then(d.parts(below.Interface(), field))
	}
	return sum
}

// whole returns the digest of all of a value.
func (d *digester) whole(value any) digest {
	switch v := value.(type) {
	case nil:
		return nullDigest
	case string:
		if len(v) >= cache.LongText {
			return digestOf(cache.KeyOfString(v))
		}
		return stringDigest.then(digestOf(v))
	case bool:
		return digestOf(v)
	case float64:
		return digestOf(v)
	case map[string]any:
		return tableDigest.then(d.entries(v))
	case chartutil.Values:
		return valuesDigest.then(d.entries(v))
	case []any:
		return d.items(v)
	case *capabilities:
		return digestOf(v) // An engine has one for each Helm, and no function can change it.
	case files:
		// Files never change, and the engine keeps their charts alive, so their places identify them.
		var sum digest
		for name, data := range v {
			sum += digestOf(name).then(digestOf(idOf(data)))
		}
		return sum
	}
	return d.reflected(reflect.ValueOf(value))
}

// given returns the digest of a user's values, which is the same for none as for an empty table.
func (d *digester) given(values map[string]any) digest {
	if len(values) == 0 {
		return tableDigest
	}
	return d.entries(values)
}

func (d *digester) entries(table map[string]any) digest {
	if table["Subcharts"] != nil {
		d.gaveUp = true // A whole scope is large, and differs in nearly every call.
	}
	if table == nil || !d.enter() {
		return nullDigest
	}
	defer d.leave()
	var sum digest
	for key, value := range table {
		sum += digestOf(key).then(d.whole(value))
	}
	return sum
}

func (d *digester) items(list []any) digest {
	if list == nil || !d.enter() {
		return listDigest.then(nullDigest)
	}
	defer d.leave()
	sum := listDigest
	for _, item := range list {
		sum = sum.then(d.whole(item))
	}
	return sum
}

// reflected returns the digest of a value of a type that YAML does not decode to, such as .Chart.
func (d *digester) reflected(value reflect.Value) digest {
	if !value.IsValid() || !d.enter() {
		return nullDigest
	}
	defer d.leave()
	sum := digestOf(value.Type())
	switch {
	case value.Kind() == reflect.String:
		return sum.then(digestOf(value.String()))
	case value.Kind() == reflect.Bool:
		return sum.then(digestOf(value.Bool()))
	case value.CanInt():
		return sum.then(digestOf(value.Int()))
	case value.CanUint():
		return sum.then(digestOf(value.Uint()))
	case value.CanFloat():
		return sum.then(digestOf(value.Float()))
	}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		sum = sum.then(d.reflected(value.Elem()))
	case reflect.Slice:
		sum = sum.then(digestOf(value.IsNil()))
		for i := range value.Len() {
			sum = sum.then(d.reflected(value.Index(i)))
		}
	case reflect.Struct:
		//nolint:modernize // Fields would describe each field too, which takes ten times as long.
		for i := range value.NumField() {
			sum = sum.then(d.reflected(value.Field(i)))
		}
	case reflect.Map:
		sum = sum.then(digestOf(value.IsNil()))
		for key, item := range value.Seq2() {
			sum += d.reflected(key).then(d.reflected(item))
		}
	default:
		d.gaveUp = true
	}
	return sum
}
