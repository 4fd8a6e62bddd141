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

// plannedHosts tells the parent's first template what to hide.
func (s *splitter) plannedHosts() []planHost {
	var hosts []planHost
	for _, n := range s.hosts() {
		host := planHost{Path: namesDownTo(n), Added: s.addedValues(n.Chart)}
		if s.needs.HidesDependencies {
			host.Declared = s.lostRepositories(n)
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// lostRepositories returns a host's dependencies, each with its repository if it no longer names that.
func (s *splitter) lostRepositories(host *discover.Instance) map[string]string {
	repositories := map[string]string{}
	for _, entry := range host.Chart.Helm.Metadata.Dependencies {
		repositories[render.NameOf(entry)] = ""
		if sub := render.Resolve(host.Chart, entry); sub != nil && s.rewrites(sub) {
			repositories[render.NameOf(entry)] = entry.Repository
		}
	}
	return repositories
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
