package split

import (
	"strings"

	"github.com/crdsplit/crdsplit/packager/internal/discover"
	"github.com/crdsplit/crdsplit/packager/internal/render"
)

// hosts returns the instances that gain subcharts, of which the parent is the first.
func (s *splitter) hosts() []*discover.Instance {
	return filter(s.inv.Instances, func(n *discover.Instance) bool { return s.carriers.added[n.Chart] != nil })
}

// pageHost tells the parent's first template what to hide in one host.
type pageHost struct {
	// Path leads from the parent's values to the host's, and Route from its .Subcharts to the host's context.
	Path, Route []string
	// Added matches the names of the added subcharts, which are also keys in its values.
	Added string
	// Declared has the name of each of upstream's dependencies, and after each its repository if
	// the entry no longer names that.
	Declared []string
}

func (s *splitter) pageHosts() []pageHost {
	var hosts []pageHost
	for _, n := range s.hosts() {
		host := pageHost{Path: namesDownTo(n), Added: s.addedValues(n.Chart)}
		for i, name := range host.Path {
			if i > 0 {
				host.Route = append(host.Route, "Subcharts")
			}
			host.Route = append(host.Route, name)
		}
		for _, entry := range n.Chart.Helm.Metadata.Dependencies {
			lost := ""
			if sub := render.Resolve(n.Chart, entry); sub != nil && s.rewrites(sub) {
				lost = entry.Repository
			}
			host.Declared = append(host.Declared, render.NameOf(entry), lost)
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// firstTemplate returns a name in a folder of the parent that Helm runs before any template which
// could see an added subchart: those of the hosts, and of the charts above them.
func (s *splitter) firstTemplate(folder string) string {
	first := folder + "/first.yaml"
	for _, host := range s.hosts() {
		for n := host; n != nil; n = n.Parent {
			for _, t := range n.Chart.Helm.Templates {
				for render.RunOrder(first, n.Location(t.Name)) >= 0 {
					first = strings.Replace(first, "/", "/crdsplit/", 1)
				}
			}
		}
	}
	return first
}
