package sysload

import (
	"iter"
	"path"
	"slices"
	"strings"
)

// A group is a cgroup in one hierarchy. The zero value is none.
type group struct {
	v2    bool
	name  string // as /proc/self/cgroup spells it
	dir   string // its directory, relative to the Reader's root
	mount string // the highest directory that can be seen
}

func (g group) exists() bool { return g.dir != "" }

// file returns the path of one of g's files. With no group it is "", which no
// file system opens.
func (g group) file(name string) string {
	if !g.exists() {
		return ""
	}
	return path.Join(g.dir, name)
}

// upward yields g, then each ancestor that can be seen.
func (g group) upward() iter.Seq[group] {
	return func(yield func(group) bool) {
		for level := g; level.exists() && yield(level) && level.dir != level.mount; {
			level.name, level.dir = path.Dir(level.name), path.Dir(level.dir)
		}
	}
}

// cgroups holds the process's group for each controller. On a hybrid host they
// are of different versions.
type cgroups struct {
	cpu, cpuacct, cpuset, memory group
	unified                      group  // the v2 group, which alone has pressure files
	membership                   string // the text that they were found from
}

// locate finds the groups, unless the process is where it was: mountinfo can be
// slow to read.
func (c *cgroups) locate(f files) {
	membership := f.text("proc/self/cgroup")
	if membership == c.membership && (c.cpu.exists() || c.memory.exists()) {
		return
	}
	mounts := parseMounts(f.text("proc/self/mountinfo"))
	*c = cgroups{
		cpu:        findGroup(membership, mounts, "cpu"),
		cpuacct:    findGroup(membership, mounts, "cpuacct"),
		cpuset:     findGroup(membership, mounts, "cpuset"),
		memory:     findGroup(membership, mounts, "memory"),
		unified:    findGroup(membership, mounts, ""),
		membership: membership,
	}
}

// pressureGroup returns the v2 group to read pressure from, given the group
// that holds the limit.
func (c *cgroups) pressureGroup(holder group) group {
	if holder.v2 {
		return holder
	}
	return c.unified
}

// findGroup returns the process's group for a controller, or its v2 group for "".
func findGroup(membership string, mounts []mount, controller string) group {
	name, v2 := groupName(membership, controller)
	var found group
	for _, m := range mounts {
		if m.v2 != v2 || !v2 && !slices.Contains(m.options, controller) {
			continue
		}
		rest, ok := below(name, m.root)
		// Of several mounts, the one that shows the most ancestors is the best.
		if ok && (!found.exists() || len(rest) >= len(found.dir)-len(found.mount)) {
			found = group{v2: v2, name: name, dir: path.Join(m.point, rest), mount: m.point}
		}
	}
	return found
}

// groupName picks a line of /proc/self/cgroup: the v1 line that names the
// controller, or else the v2 line.
func groupName(membership, controller string) (name string, v2 bool) {
	for line := range strings.Lines(membership) {
		parts := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3)
		switch {
		case len(parts) < 3:
		case parts[0] == "0" && parts[1] == "":
			name = parts[2]
		case controller != "" && slices.Contains(strings.Split(parts[1], ","), controller):
			return parts[2], false
		}
	}
	return name, true
}

// below returns the part of name under root, if name is root or lies under it.
// A group outside the cgroup namespace has ".." in that part, and does not.
func below(name, root string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(name+"/", strings.TrimSuffix(root, "/")+"/")
	if !ok || name == "" || slices.Contains(strings.Split(rest, "/"), "..") {
		return "", false
	}
	return strings.TrimSuffix("/"+rest, "/"), true
}

// A mount is a cgroup line of mountinfo.
type mount struct {
	v2      bool
	root    string   // the group that is mounted
	point   string   // where, relative to the Reader's root
	options []string // in v1, these name the controllers
}

// mountEscapes undoes the four escapes that the kernel writes in paths.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func parseMounts(mountinfo string) []mount {
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " - ")
		if !strings.HasPrefix(after, "cgroup ") && !strings.HasPrefix(after, "cgroup2 ") {
			continue
		}
		head, tail := strings.Split(before, " "), strings.Split(after, " ")
		if len(head) < 5 || len(tail) < 3 {
			continue
		}
		mounts = append(mounts, mount{
			v2:      tail[0] == "cgroup2",
			root:    mountEscapes.Replace(head[3]),
			point:   path.Join(".", path.Clean("/"+mountEscapes.Replace(head[4]))),
			options: strings.Split(tail[2], ","),
		})
	}
	return mounts
}
