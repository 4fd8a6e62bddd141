package split

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/chartfile"
)

// ErrName marks a name that the companion cannot have.
var ErrName = errors.New("the companion cannot have this name")

// Names become keys of values and parts of conditions, so they hold no dots.
var (
	validName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*$`)
	notInAName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

// CheckName refuses a name that no companion can have.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%w: %q has more than letters, digits, - and _", ErrName, name)
	}
	return nil
}

// Name returns the companion's name: the one given, or the chart's name and
// "-crds", or "-split-crds" where upstream has a subchart or a value of that name.
func Name(c *chartfile.Chart, given string) (string, error) {
	name := cmp.Or(given, safeName(c.Name()+"-crds"))
	if given == "" && isTaken(c, name) {
		name = safeName(c.Name() + "-split-crds")
	}
	if err := CheckName(name); err != nil {
		return "", err
	}
	if isTaken(c, name) {
		return "", fmt.Errorf("%w: %s already uses %q", ErrName, c.Name(), name)
	}
	return name, nil
}

// isTaken tells whether a new subchart of this name would collide with something in the chart.
func isTaken(c *chartfile.Chart, name string) bool {
	_, isValue := c.Helm.Values[name]
	if isValue || name == c.Name() || name == "global" || name == "tags" {
		return true
	}
	isSubchart := slices.ContainsFunc(c.Subcharts, func(sub *chartfile.Chart) bool {
		return sub.Name() == name || sub.Entry == name
	})
	isAlias := slices.ContainsFunc(c.Helm.Metadata.Dependencies, func(d *dependency) bool { return d.Alias == name })
	return isSubchart || isAlias
}

// safeName turns any text into a name that can be a key of values.
func safeName(text string) string {
	return strings.TrimLeft(notInAName.ReplaceAllString(text, "-"), "-_")
}

// freeName numbers a name until it is not taken.
func freeName(stem, extension string, taken func(string) bool) string {
	name := stem + extension
	for n := 2; taken(name); n++ {
		name = fmt.Sprintf("%s_%d%s", stem, n, extension)
	}
	return name
}

// nameSet holds the names that were given out in one place.
type nameSet map[string]bool

// take gives out a name that is not yet in the set.
func (names nameSet) take(stem, extension string) string {
	name := freeName(stem, extension, func(name string) bool { return names[name] })
	names[name] = true
	return name
}
