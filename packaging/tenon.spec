# docs/packaging.md describes the packages and these switches.
%bcond_with cuda
%bcond_with rocm
# Builds only the two above, against an installed tenon-devel.
%bcond_with alone

%if %{with alone} && %{without cuda} && %{without rocm}
%{error:--with alone builds nothing without --with cuda or --with rocm}
%endif
%if %{with alone}
%global projects %{?with_cuda:plugins/cuda} %{?with_rocm:plugins/rocm}
%else
%global projects .
%endif

%{!?_unitdir:%global _unitdir %{_prefix}/lib/systemd/system}
%global plugindir %{_libdir}/tenon
# Nothing links to a plugin.
%global __provides_exclude_from ^%{plugindir}/
# Files are embedded by top-level assembly, which link-time optimisation may part from its users.
%global _lto_cflags %{nil}

Name:           tenon
Version:        0.1.0
Release:        1%{?dist}
Summary:        Runs and serves large language models
License:        MIT
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64 ppc64le riscv64

BuildRequires:  cmake >= 3.20
BuildRequires:  gcc
BuildRequires:  ninja-build
BuildRequires:  pkgconfig
%if %{with alone}
BuildRequires:  %{name}-devel
%else
BuildRequires:  glslc
BuildRequires:  mpich-devel
BuildRequires:  pkgconfig(OpenCL)
BuildRequires:  pkgconfig(hwloc) >= 2.5
BuildRequires:  pkgconfig(jansson) >= 2.14
BuildRequires:  pkgconfig(libcrypto)
BuildRequires:  pkgconfig(libcurl) >= 7.62
BuildRequires:  pkgconfig(libedit)
BuildRequires:  pkgconfig(libmicrohttpd)
BuildRequires:  pkgconfig(libpcre2-8) >= 10.40
BuildRequires:  pkgconfig(libutf8proc)
BuildRequires:  systemd-rpm-macros
BuildRequires:  vulkan-headers
%endif
%if %{with cuda}
BuildRequires:  cuda-toolkit >= 12
%endif
%if %{with rocm}
BuildRequires:  hipcc
BuildRequires:  rocm-hip-devel
%endif

Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Requires:       %{name}-plugin-cpu%{?_isa}
Recommends:     %{name}-plugin-reference%{?_isa}

%description
Tenon runs large language models from GGUF files or Hugging Face folders. Each
kind of processor has a plugin, which is found at run time. This package holds
the tenon command, the manual, and a systemd unit for the server.

%if %{without alone}
%package libs
Summary:        Shared libraries of the Tenon language model runtime
Requires:       pcre2%{?_isa} >= 10.40
Recommends:     %{name}-plugin-cpu%{?_isa}

%description libs
Tenon's runtime and its core. They compute nothing without a plugin.

%package devel
Summary:        Headers and plugin SDK of the Tenon language model runtime
Requires:       %{name}-libs%{?_isa} = %{version}-%{release}
Provides:       %{name}-static = %{version}-%{release}

%description devel
Tenon's headers, the static libraries that plugins are built with, and the
files for CMake and pkg-config.

%package plugin-cpu
Summary:        CPU plugins for Tenon

%description plugin-cpu
A plugin for each instruction set of the architecture. Tenon uses the best one
that the processor can run.

%package plugin-reference
Summary:        Reference plugin for Tenon

%description plugin-reference
The slow and plain plugin that defines each operation. Tenon checks other
devices against it before a model first uses them.

%package plugin-vulkan
Summary:        Vulkan plugin for Tenon
Requires:       %{name}-plugin-reference%{?_isa}
Requires:       libvulkan.so.1()(64bit)

%description plugin-vulkan
Tenon's plugin for GPUs that have a driver for Vulkan 1.2.

%package plugin-opencl
Summary:        OpenCL plugin for Tenon
Requires:       %{name}-plugin-reference%{?_isa}

%description plugin-opencl
Tenon's plugin for devices that have a driver for OpenCL 1.2.

%package plugin-mpi
Summary:        MPI plugin for Tenon
Requires:       mpich%{?_isa}

%description plugin-mpi
Tenon's plugin that spreads a model over several machines, with MPICH.
%endif

%if %{with cuda}
%package plugin-cuda
Summary:        CUDA plugin for Tenon
Requires:       %{name}-plugin-reference%{?_isa}
Recommends:     libcuda.so.1()(64bit)

%description plugin-cuda
Tenon's plugin for NVIDIA GPUs. It needs NVIDIA's driver, which in a container
comes from the host, and no part of the CUDA toolkit.
%endif

%if %{with rocm}
%package plugin-rocm
Summary:        ROCm plugin for Tenon
Requires:       %{name}-plugin-reference%{?_isa}
Requires:       (rocm-hip or hip-runtime-amd)

%description plugin-rocm
Tenon's plugin for AMD GPUs.
%endif

%prep
%setup -q

%build
%set_build_flags
%{?_mpich_load}
for project in %{projects}; do
    cmake -S $project -B build-rpm/$project -G Ninja \
        -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_INSTALL_PREFIX=%{_prefix} \
        -DCMAKE_INSTALL_LIBDIR=%{_lib} \
        -DTENON_RELOCATABLE=OFF \
        -DTENON_SYSTEMD_UNIT_DIR=%{_unitdir} \
        -DTENON_CUDA=%{with cuda} \
        -DTENON_ROCM=%{with rocm} \
        $TENON_CMAKE_FLAGS
    cmake --build build-rpm/$project --verbose %{?_smp_mflags}
done

%install
for project in %{projects}; do
    DESTDIR=%{buildroot} cmake --install build-rpm/$project
done
# Each package has the licence where rpm keeps them.
rm -f %{buildroot}%{_datadir}/doc/tenon/LICENSE

%if %{without alone}
%check
TENON_CACHE_DIR=$PWD/build-rpm/cache build-rpm/bin/tenon check --quick -dev CPU

%post
%{?systemd_post:%systemd_post tenon.service}

%preun
%{?systemd_preun:%systemd_preun tenon.service}

%postun
%{?systemd_postun_with_restart:%systemd_postun_with_restart tenon.service}

%files
%license LICENSE
%doc %{_datadir}/doc/tenon
%{_bindir}/tenon
%{_datadir}/bash-completion
%{_datadir}/fish
%{_datadir}/zsh
%{_mandir}/man1/tenon*.1*
%{_unitdir}/tenon.service

%files libs
%license LICENSE
%{_libdir}/libtenon*.so.0*
%dir %{plugindir}
%{plugindir}/tenon-probe

%files devel
%license LICENSE
%{_includedir}/tenon
%{_libdir}/cmake/Tenon
%{_libdir}/libtenon*.a
%{_libdir}/libtenon*.so
%{_libdir}/pkgconfig/tenon*.pc

%files plugin-cpu
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-cpu-*.so

%files plugin-reference
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-reference.so

%files plugin-vulkan
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-vulkan.so

%files plugin-opencl
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-opencl.so

%files plugin-mpi
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-mpi.so
%endif

%if %{with cuda}
%files plugin-cuda
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-cuda.so
%endif

%if %{with rocm}
%files plugin-rocm
%license LICENSE
%dir %{plugindir}
%{plugindir}/libtenon-rocm.so
%endif

%changelog
* Thu Dec 31 2026 Tenon's developers <tenon@example.org> - 0.1.0-1
- First release.
