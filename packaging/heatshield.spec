# `cargo xtask dist` stages the files and defines `staged` and `heatshield_version`.

# The binary is final, and gzip is what every rpm can unpack.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name:           heatshield
Version:        %{heatshield_version}
Release:        1
Summary:        Agent for OpenStack Heat software deployments
License:        Apache-2.0
AutoReqProv:    no
Requires(post): /bin/sh /usr/sbin/useradd

%description
Carries out Heat's software deployments inside a server, with each hook in a
WebAssembly sandbox that holds only what policy grants. One static binary
replaces os-collect-config, os-refresh-config, os-apply-config and heat-agents.

%package compat
Summary:        Command names of the Python Heat agent, served by heatshield
BuildArch:      noarch
AutoReqProv:    no
Requires:       heatshield >= %{version}
Conflicts:      os-apply-config os-collect-config os-refresh-config
Conflicts:      openstack-heat-agents python3-heat-agent

%description compat
Links os-collect-config, os-refresh-config, os-apply-config, heat-config-notify
and os-collect-config.service to heatshield, for scripts that call them.
A name that a Python agent has is left to it.

%install
for package in heatshield heatshield-compat; do
    cp -a "%{staged}/$package/." "%{buildroot}"
    (cd "%{staged}/$package" && find . ! -type d -printf '/%%P\n') >"$package.files"
done

# In Lua, which rpm has built in, so that a root that has no shell yet can take the package.
%post -p <lua>
if posix.access("/bin/sh", "x") then
    os.execute("/usr/libexec/heatshield/lifecycle installed")
end

%preun -p <lua>
if tonumber(arg[2]) == 0 and posix.access("/bin/sh", "x") then
    os.execute("/usr/libexec/heatshield/lifecycle removing")
end

%pre compat -p <lua>
if tonumber(arg[2]) > 1 and posix.access("/bin/sh", "x") then
    os.execute("/usr/libexec/heatshield/keep-links upgrade")
end

%posttrans compat -p <lua>
-- This comes after an upgrade has removed the links that earlier packages had as files.
if posix.access("/bin/sh", "x") then
    os.execute("/usr/libexec/heatshield/lifecycle linking")
else
    rpm.execute("/usr/bin/heatshield", "--root", "/", "links", "--install")
end

%preun compat -p <lua>
if tonumber(arg[2]) == 0 and posix.access("/bin/sh", "x") then
    os.execute("/usr/libexec/heatshield/lifecycle unlinking")
elseif tonumber(arg[2]) == 0 then
    rpm.execute("/usr/bin/heatshield", "--root", "/", "links", "--uninstall")
end

%files -f heatshield.files
%dir /usr/libexec/heatshield
%dir /usr/share/doc/heatshield

%files compat -f heatshield-compat.files
