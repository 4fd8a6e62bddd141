package apiserver

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// randomSchema has a field, a list and a map at each level. Each part has a check with a small chance.
func randomSchema(random *rand.Rand, depth int) *v1.JSONSchemaProps {
	schema := &v1.JSONSchemaProps{Type: "integer"}
	rule := "self != 2"
	if depth > 0 {
		schema.Type, rule = "object", "self.list.size() == 0"
		values := &v1.JSONSchemaPropsOrBool{Allows: true, Schema: randomSchema(random, depth-1)}
		schema.Properties = map[string]v1.JSONSchemaProps{
			"field": *randomSchema(random, depth-1),
			"list":  {Type: "array", Items: &v1.JSONSchemaPropsOrArray{Schema: randomSchema(random, depth-1)}},
			"map":   {Type: "object", AdditionalProperties: values},
		}
	}
	switch random.IntN(12) {
	case 0:
		schema.XValidations = v1.ValidationRules{{Rule: rule}}
	case 1:
		schema.Maximum = new(1.0)
	}
	return schema
}

func randomValue(random *rand.Rand, depth int) any {
	if depth == 0 {
		return random.Int64N(3)
	}
	return map[string]any{
		"field": randomValue(random, depth-1),
		"list":  []any{randomValue(random, depth-1)},
		"map":   map[string]any{"key": randomValue(random, depth-1)},
	}
}

func TestCompileChangesFindsEveryNewFailure(t *testing.T) {
	const depth = 2
	random := rand.New(rand.NewPCG(1, 2))
	found, passedOver := 0, 0
	for range 100 {
		live, next := randomSchema(random, depth), randomSchema(random, depth)
		if random.IntN(2) == 0 {
			next.Properties["list"] = live.Properties["list"]
		}
		object := randomValue(random, depth).(map[string]any)
		failures := func(schema *Schema, err error) (messages []string) {
			if err != nil {
				t.Fatal(err)
			}
			for _, failure := range schema.Validate(t.Context(), object) {
				messages = append(messages, failure.Error())
			}
			return slices.Sorted(slices.Values(messages))
		}
		without := func(after, before []string) []string {
			isOld := func(message string) bool { return slices.Contains(before, message) }
			return slices.DeleteFunc(append([]string{}, after...), isOld)
		}

		all, changed := failures(Compile(next)), failures(CompileChanges(next, live))
		want := without(all, failures(Compile(live)))
		if diff := cmp.Diff(want, without(changed, failures(CompileChanges(live, next)))); diff != "" {
			t.Fatalf("the new failures of %v (-want +got):\n%s", object, diff)
		}
		found += len(want)
		passedOver += len(all) - len(changed)
	}
	if found == 0 || passedOver == 0 {
		t.Errorf("%d failures were new and %d were passed over; both should happen", found, passedOver)
	}
}
