// Package helmcmd writes the commands that crdsplit tells its users to run. The terminal, a
// companion's README and the guard's message all take them from here, so they cannot disagree.
package helmcmd

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/crdsplit/crdsplit/internal/shell"
)

const (
	// companionSuffix ends the name of a companion's release. A companion that is told nothing
	// else takes its own release's name without it for the parent's.
	companionSuffix = "-crds"
	// maxReleaseName is the longest name that Helm gives a release.
	maxReleaseName = 53
	// anyMirror stands in a command for a registry that is not known.
	anyMirror = "oci://HOST/PATH"
)

// Location is the arguments by which helm finds a chart.
type Location []string

// InFile returns the location of a chart's archive.
func InFile(path string) Location {
	if strings.HasPrefix(path, "-") {
		path = "./" + path
	}
	return Location{path}
}

// InRepository returns the location of a chart in a registry (oci://) or in a Helm repository.
// Without a repository, it is the chart's archive in the current folder.
func InRepository(repository, name, version string) Location {
	switch {
	case repository == "":
		return InFile("./" + name + "-" + version + ".tgz")
	case strings.HasPrefix(repository, "oci://"):
		return Location{strings.TrimSuffix(repository, "/") + "/" + name, "--version", version}
	}
	return Location{name, "--repo", repository, "--version", version}
}

// repositoryFlag matches a flag that takes a repository, with its value as [shell.Word] writes it.
var repositoryFlag = regexp.MustCompile(` --(?:repo|mirror) (?:([^\s']+)|'(\S+)')`)

// RepositoryIn returns the repository that the commands in a text were written for, or "". It finds a
// registry only in the command of [Commands.Migrate].
func RepositoryIn(text string) string {
	for _, match := range repositoryFlag.FindAllStringSubmatch(text, -1) {
		repository := cmp.Or(match[1], strings.ReplaceAll(match[2], `'\''`, "'"))
		if repository != anyMirror {
			return repository
		}
	}
	return ""
}

// PlainHTTP returns the same location, reached without TLS.
func (l Location) PlainHTTP() Location { return slices.Concat(l, Location{"--plain-http"}) }

var notInReleaseName = regexp.MustCompile(`[^a-z0-9]+`)

// ReleaseName returns a valid name for a release of the named chart.
func ReleaseName(chart string) string {
	name := notInReleaseName.ReplaceAllString(strings.ToLower(chart), "-")
	return cmp.Or(shorten(name), "release")
}

// CompanionRelease returns the name for the companion's release beside a release of the parent.
func CompanionRelease(release string) string { return shorten(release) + companionSuffix }

// shorten leaves room in a name for the companion's suffix.
func shorten(name string) string {
	length := min(len(name), maxReleaseName-len(companionSuffix))
	return strings.Trim(name[:length], "-.")
}

// Commands writes the commands for one release of a split chart.
type Commands struct {
	// Release is the name of the parent's release.
	Release string
	// CompanionRelease is the name of the companion's. Default: what [CompanionRelease] returns.
	CompanionRelease string
	// Namespace holds both releases. Default: the commands name none.
	Namespace string
	// Parent and Companion say where the charts are.
	Parent, Companion Location
	// Off holds the settings, as KEY=VALUE, that leave the CRDs out of the parent. The first is
	// the companion's real name with ".enabled=false".
	Off []string
}

// InstallParent installs the parent as one would install upstream.
func (c Commands) InstallParent() string { return c.helm("install", c.Release, c.Parent) }

// InstallCompanion gives the CRDs a release of their own.
func (c Commands) InstallCompanion() string { return c.companion("install") }

// UpgradeCompanion installs the companion, or upgrades it if it is there.
func (c Commands) UpgradeCompanion() string { return c.companion("upgrade --install") }

// InstallParentWithoutCRDs installs the parent beside a release of the companion.
func (c Commands) InstallParentWithoutCRDs() string {
	return c.helm("install", c.Release, c.Parent, c.off()...)
}

// UpgradeParent moves a release to the parent, with the values that it has.
func (c Commands) UpgradeParent() string {
	return c.helm("upgrade", c.Release, c.Parent, "--reset-then-reuse-values")
}

// Adopt has the companion take over CRDs that exist. Helm 4 also needs --force-conflicts.
func (c Commands) Adopt() string { return c.companion("upgrade --install", "--take-ownership") }

// SwitchOff leaves the CRDs out of a running release of the parent.
func (c Commands) SwitchOff() string {
	flags := append([]string{"--reset-then-reuse-values"}, c.off()...)
	return c.helm("upgrade", c.Release, c.Parent, flags...)
}

// Migrate does the whole move of a running release, with the charts of a registry.
func (c Commands) Migrate(mirror string) string {
	if !strings.HasPrefix(mirror, "oci://") {
		mirror = anyMirror
	}
	return c.cluster("migrate", "--mirror", mirror)
}

// Protect makes every revision of a running release harmless to its CRDs.
func (c Commands) Protect() string { return c.cluster("protect") }

// Line joins arguments into one line for a shell.
func Line(arguments ...string) string {
	words := make([]string, len(arguments))
	for i, argument := range arguments {
		words[i] = shell.Word(argument)
	}
	return strings.Join(words, " ")
}

func (c Commands) cluster(verb string, flags ...string) string {
	return "crdsplit cluster " + verb + " " + Line(slices.Concat([]string{c.Release}, flags, c.namespace())...)
}

func (c Commands) companion(verb string, flags ...string) string {
	release := cmp.Or(c.CompanionRelease, CompanionRelease(c.Release))
	if release != c.Release+companionSuffix {
		flags = append(flags, "--set-string", "parent.releaseName="+c.Release)
	}
	return c.helm(verb, release, c.Companion, flags...)
}

func (c Commands) helm(verb, release string, chart Location, flags ...string) string {
	return "helm " + verb + " " + Line(slices.Concat([]string{release}, chart, c.namespace(), flags)...)
}

func (c Commands) namespace() []string {
	if c.Namespace == "" {
		return nil
	}
	return []string{"--namespace", c.Namespace}
}

func (c Commands) off() []string {
	var flags []string
	for _, setting := range c.Off {
		flags = append(flags, "--set", setting)
	}
	return flags
}
