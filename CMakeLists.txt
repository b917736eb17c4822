cmake_minimum_required(VERSION 3.28.0...3.28.0 FATAL_ERROR)

project(OrganMotion)

set(EXTENSION_HOMEPAGE "")
set(EXTENSION_CONTRIBUTORS "OrganMotion contributors")
set(EXTENSION_DESCRIPTION "Finds breathing and heartbeats in ultrasound, cone-beam CT, CT and MR images, and turns scans that they blur into sharp ones. Also measures a foetal liver from three contours. For research only.")
set(EXTENSION_ICONURL "")
set(EXTENSION_SCREENSHOTURLS "")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

# Ships the current folder's entry file, its package and its resources, whole.
function(organmotion_module name package)
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${package}/*.py)
  file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${package}/*.html ${package}/*.onnx ${package}/*.ui Resources/*)
  slicerMacroBuildScriptedModule(NAME ${name} SCRIPTS ${name}.py ${scripts} RESOURCES ${resources})
endfunction()

add_subdirectory(Common)
add_subdirectory(RespiratoryGating)
add_subdirectory(CBCTSorting)
add_subdirectory(LungParcellation)
add_subdirectory(FetalVolumePDM)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
