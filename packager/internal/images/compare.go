package images

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// comparison is how a view differs from the original one, apart from images that have moved.
type comparison struct {
	// obstacle is the first difference that is not allowed, as the end of a sentence about a value.
	obstacle string
	// followers are the other fields that changed because an image's name did.
	followers []string
}

// compare is the proof. It holds that a view has the same objects as the original, that each name in
// them is either the wanted one or as it was in the best state, and that all else is equal.
func (r *relocator) compare(got *view) comparison {
	var c comparison
	if got.err != nil {
		return comparison{obstacle: "makes the chart fail: " + got.err.Error()}
	}
	sameFiles := slices.EqualFunc(r.original.files, got.files, func(a, b file) bool { return a.id == b.id })
	if !sameFiles {
		return comparison{obstacle: "would turn a subchart on or off"}
	}
	for i, was := range r.original.files {
		if obstacle := r.compareFiles(was, got.files[i], &c); obstacle != "" {
			return comparison{obstacle: obstacle}
		}
	}
	before := r.best.view.texts()
	for _, g := range r.goals(got) {
		if g.Text != before[g.id] {
			return comparison{obstacle: fmt.Sprintf("would give %s the image %s", g.Object, g.Text)}
		}
	}
	c.obstacle = r.schemaObstacle(got)
	slices.Sort(c.followers)
	c.followers = slices.Compact(c.followers)
	return c
}

func (r *relocator) compareFiles(was, got file, c *comparison) (obstacle string) {
	switch {
	case got.output.Refusal != "" && was.output.Refusal == "":
		return "makes the chart refuse: " + oneLine(got.output.Refusal)
	case got.output.Err != nil && was.output.Err == nil, got.broken != nil && was.broken == nil:
		return "breaks " + got.id.path
	case got.content == was.content:
		return ""
	case len(got.objects) != len(was.objects):
		return "would change the objects in " + got.id.path
	}
	for i, object := range was.objects {
		if field, differs := r.compareObjects(object, got.objects[i], c); differs {
			return fmt.Sprintf("would also change %s of %s", field, object.object)
		}
	}
	return ""
}

// compareObjects returns the first field that differs in more than an image's name.
func (r *relocator) compareObjects(was, got reading, c *comparison) (field string, differs bool) {
	for i := range min(len(was.rest), len(got.rest)) {
		old, now := was.rest[i], got.rest[i]
		switch {
		case old == now:
		case old.field == now.field && r.follows(old, now):
			c.followers = append(c.followers, was.object+" "+old.field)
		default:
			return old.field, true
		}
	}
	sameMentions := slices.EqualFunc(was.mentions, got.mentions, func(a, b mention) bool { return a.id == b.id })
	return "the fields", len(was.rest) != len(got.rest) || !sameMentions
}

var checksum = regexp.MustCompile(`^[0-9a-f]{8,}$`)

// follows tells whether a field had to change along with an image: it is that image's repository
// with no tag, or it is an annotation with the checksum that restarts a pod when its configuration
// changes.
func (r *relocator) follows(old, now leaf) bool {
	if mirrored, isRepository := r.repositories[old.text]; isRepository {
		return now.text == mirrored && slices.Contains(wordsOf(old.field), "image")
	}
	isAnnotation := strings.Contains(old.field, "metadata.annotations.")
	return isAnnotation && checksum.MatchString(old.text) && checksum.MatchString(now.text)
}

// schemaObstacle names a schema that accepts the user's values, and refuses those of a view.
func (r *relocator) schemaObstacle(got *view) string {
	fits := func(n instance, w *view) bool {
		values, _ := n.scope.in(w.values).(map[string]any)
		return r.viewer.engine.CheckSchema(n.chart, values) == nil
	}
	for _, n := range got.enabled {
		if got != r.original && !fits(n, got) && fits(n, r.original) {
			return "breaks " + n.folder + "/values.schema.json"
		}
	}
	return ""
}
